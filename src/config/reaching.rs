//! What it takes to reach a receiver: a private CA, a client certificate, OAuth2, a proxy.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::Path;
use std::sync::Arc;

use rustls::RootCertStore;
use rustls::sign::CertifiedKey;
use url::Url;

use super::error::{Invalid, field};
use super::spec::{ClientTlsSpec, OAuth2Spec};
use super::{Origin, parse_url};
use crate::tls::pem::{self, Certificates};

/// Two are equal if they have the same certificates, each of which was checked against its key.
pub struct ClientTls {
    /// In place of the system's.
    pub roots: Option<Arc<RootCertStore>>,
    pub identity: Option<Arc<CertifiedKey>>,
    certificates: [Option<Certificates>; 2],
}

impl PartialEq for ClientTls {
    fn eq(&self, other: &Self) -> bool {
        self.certificates == other.certificates
    }
}

impl Eq for ClientTls {}

impl Hash for ClientTls {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.certificates.iter().flatten().flatten().for_each(|der| der.as_ref().hash(state));
    }
}

impl ClientTlsSpec {
    pub fn compile(self, origin: Origin, directory: &Path) -> Result<Arc<ClientTls>, Invalid> {
        let read = |text: &str| match origin {
            _ if text.contains("-----BEGIN") => Ok(text.as_bytes().to_vec()),
            Origin::File => std::fs::read(directory.join(text))
                .map_err(|error| format!("cannot read the file: {error}")),
            _ => Err("give the PEM text itself; only the config file may name a file".to_owned()),
        };
        let certificates = |text: &str| pem::certificates(&read(text)?);
        let ca = field("ca", self.ca, certificates)?;
        let chain = field("cert", self.cert, certificates)?;
        let key = field("key", self.key, |text| pem::private_key(&read(text)?))?;
        let mismatch = |error| Invalid::new("key", format!("must be the key of `cert` ({error})"));
        let identity = match (chain.clone(), key) {
            (Some(chain), Some(key)) => Some(pem::identity(chain, key).map_err(mismatch)?.into()),
            (Some(_), None) => return Err(Invalid::new("cert", "needs `key` too")),
            (None, Some(_)) => return Err(Invalid::new("key", "needs `cert` too")),
            (None, None) => None,
        };
        let roots = ca.clone().map(pem::roots).transpose();
        let roots = roots.map_err(|error| Invalid::new("ca", error.to_string()))?.map(Arc::new);
        Ok(Arc::new(ClientTls { roots, identity, certificates: [ca, chain] }))
    }
}

/// Client credentials. Not `Debug`: it holds a secret.
#[derive(PartialEq, Eq, Hash)]
pub struct OAuth2 {
    pub token_url: Url,
    pub client_id: String,
    pub client_secret: String,
    pub scope: Option<String>,
}

impl OAuth2Spec {
    pub fn compile(self) -> Result<Arc<OAuth2>, Invalid> {
        let Self { token_url, client_id, client_secret, scope } = self;
        let token_url = parse_url(&token_url).map_err(|why| Invalid::new("token_url", why))?;
        for (key, value) in [("client_id", &client_id), ("client_secret", &client_secret)] {
            if value.is_empty() {
                return Err(Invalid::new(key, "must not be empty"));
            }
        }
        Ok(Arc::new(OAuth2 { token_url, client_id, client_secret, scope }))
    }
}

/// An `http://` URL with no path.
#[derive(Clone, PartialEq)]
pub struct ProxyUrl(Url);

impl ProxyUrl {
    pub fn parse(text: &str) -> Result<Self, String> {
        let is_plain = |url: &Url| url.scheme() == "http" && url.path() == "/";
        let url = parse_url(text).ok().filter(is_plain);
        url.map(Self)
            .ok_or_else(|| "expected http://HOST:PORT or http://USER:PASS@HOST:PORT".into())
    }

    pub fn url(&self) -> &Url {
        &self.0
    }
}

/// Leaves out the URL, which may hold a password.
impl fmt::Debug for ProxyUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ProxyUrl").finish_non_exhaustive()
    }
}
