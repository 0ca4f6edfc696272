//! Certificates and keys, as people save and paste them. The parser's errors are left out, because
//! they may quote a line of a key.

use rustls::RootCertStore;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

pub type Certificates = Vec<CertificateDer<'static>>;

/// At least one.
pub fn certificates(pem: &[u8]) -> Result<Certificates, String> {
    let found = CertificateDer::pem_slice_iter(&tidied(pem)).collect::<Result<Vec<_>, _>>();
    let found = found.ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| "expected PEM certificates, saved as UTF-8".into())
}

pub fn private_key(pem: &[u8]) -> Result<PrivateKeyDer<'static>, String> {
    PrivateKeyDer::from_pem_slice(&tidied(pem))
        .map_err(|_| "expected an unencrypted PEM private key, saved as UTF-8".into())
}

/// Fails unless `key` belongs to the first certificate.
pub fn identity(
    chain: Certificates,
    key: PrivateKeyDer<'static>,
) -> Result<CertifiedKey, rustls::Error> {
    CertifiedKey::from_der(chain, key, &default_provider())
}

pub fn roots(certificates: Certificates) -> Result<RootCertStore, rustls::Error> {
    let mut roots = RootCertStore::empty();
    certificates.into_iter().try_for_each(|certificate| roots.add(certificate))?;
    Ok(roots)
}

/// The parser silently passes over a section unless `-----BEGIN` starts its line. It does not after
/// a byte-order mark or an indent, nor where files were joined that lack a last line break.
fn tidied(pem: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(pem).replace('\u{feff}', "");
    let text = text.replace("----------BEGIN", "-----\n-----BEGIN");
    text.lines().map(str::trim).collect::<Vec<_>>().join("\n").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_certificate_of_a_bundle_is_passed_over() {
        let one = "-----BEGIN CERTIFICATE-----\nAQID\n-----END CERTIFICATE-----";
        let indented = one.replace('\n', "\r\n\t");
        for bundle in [
            format!("\u{feff}{one}\n\u{feff}{one}\n"),
            format!("{one}{one}"),
            format!("subject=a\n{one}\n  {indented}"),
        ] {
            let expected = vec![CertificateDer::from(vec![1, 2, 3]); 2];
            assert_eq!(certificates(bundle.as_bytes()), Ok(expected), "{bundle}");
        }
    }
}
