//! One certificate for `localhost`, which senders, subjects and the receiver all use or trust.

use std::fs;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use rustls::client::Resumption;
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::{default_provider, kx_group};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tempfile::TempDir;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::authority::Authority;
use crate::bench::Bench;

pub struct Tls {
    pub connector: TlsConnector,
    pub acceptor: TlsAcceptor,
    pub ca: PathBuf,
    pub cert: PathBuf,
    pub key: PathBuf,
    _folder: Rc<TempDir>,
}

impl Tls {
    pub fn generate(bench: &Bench) -> Result<Self> {
        let (authority, folder) = (Authority::generate(), bench.scratch()?);
        let (cert, key) = authority.issue("localhost");
        let save = |name: &str, pem: &str| {
            let path = folder.path().join(name);
            fs::write(&path, pem).map(|()| path)
        };
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(authority.pem.as_bytes())?)?;
        // Left a choice, the subjects would agree on key exchanges of very different costs.
        let provider = CryptoProvider { kx_groups: vec![kx_group::X25519], ..default_provider() };
        let mut client = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        // Providers send from many machines, so each connection has a whole handshake.
        client.resumption = Resumption::disabled();
        Ok(Self {
            connector: Arc::new(client).into(),
            acceptor: authority.certify("localhost").into(),
            ca: save("ca.pem", &authority.pem)?,
            cert: save("cert.pem", &cert)?,
            key: save("key.pem", &key)?,
            _folder: folder,
        })
    }
}

/// Which of a subject's two connections have TLS.
#[derive(Clone, Copy, Default)]
pub struct Sides<'a> {
    pub inbound: Option<&'a Tls>,
    pub outbound: Option<&'a Tls>,
}
