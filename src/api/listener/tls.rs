//! The listeners' certificate, which follows its files.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use parking_lot::RwLock;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_rustls::TlsAcceptor;

use crate::config::TlsFiles;
use crate::tls::pem;

/// The files are read, not watched, which also follows links that are swapped.
const POLL: Duration = Duration::from_secs(2);

#[derive(Debug)]
struct Certificate(RwLock<Arc<CertifiedKey>>);

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.read().clone())
    }
}

/// Loads the pair, and reloads it for as long as the runtime runs.
pub fn acceptor(files: &TlsFiles) -> anyhow::Result<TlsAcceptor> {
    let certificate = Arc::new(Certificate(RwLock::new(load(files).context("server.tls")?)));
    let mut config = ServerConfig::builder_with_provider(Arc::new(default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(certificate.clone());
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    tokio::spawn(follow(files.clone(), certificate, signal(SignalKind::hangup())?));
    Ok(Arc::new(config).into())
}

async fn follow(files: TlsFiles, certificate: Arc<Certificate>, mut hangups: Signal) {
    let mut last_fault = None;
    loop {
        let asked = tokio::time::timeout(POLL, hangups.recv()).await.is_ok();
        let files = files.clone();
        let Ok(loaded) = tokio::task::spawn_blocking(move || load(&files)).await else { return };
        let fault = loaded.as_ref().err().map(|error| format!("{error:#}"));
        if let Some(fault) = fault.as_ref().filter(|_| asked || fault != last_fault) {
            tracing::warn!("keeping the old TLS certificate: {fault}");
        }
        last_fault = fault;
        if let Ok(new) = loaded
            && new.cert != certificate.0.read().cert
        {
            *certificate.0.write() = new;
            tracing::info!("loaded a new TLS certificate");
        }
    }
}

fn load(TlsFiles { cert, key }: &TlsFiles) -> anyhow::Result<Arc<CertifiedKey>> {
    let (chain, secret) = (read(cert, pem::certificates)?, read(key, pem::private_key)?);
    let pair = pem::identity(chain, secret).with_context(|| {
        format!("{} must be the key of the first certificate in {}", key.display(), cert.display())
    })?;
    Ok(Arc::new(pair))
}

fn read<T>(path: &Path, parse: fn(&[u8]) -> Result<T, String>) -> anyhow::Result<T> {
    let file = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    parse(&file).map_err(|why| anyhow!("{}: {why}", path.display()))
}
