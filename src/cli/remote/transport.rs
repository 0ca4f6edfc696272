//! The HTTP client. It follows no redirect and uses no proxy, so a token goes only where it is sent.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use http_body_util::Full;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use url::Url;

pub type Client = legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Shorter than servers keep an idle connection, so a request does not meet one that is closing.
const IDLE: Duration = Duration::from_secs(1);

/// Parses a flag's URL here, since clap would repeat a bad one, and it may hold a secret.
pub fn parse_url(flag: &str, text: &str) -> Result<Url> {
    let url = crate::config::parse_url(text).map_err(|why| anyhow!("{flag}: {why}"))?;
    ensure!(
        url.username().is_empty() && url.password().is_none(),
        "{flag} cannot hold a user or a password"
    );
    Ok(url)
}

/// How a URL is shown.
pub fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

pub fn client_for(url: &Url) -> Result<Client> {
    let tls = ClientConfig::builder_with_provider(Arc::new(default_provider()))
        .with_safe_default_protocol_versions()?;
    // Plain HTTP has to work on a machine without roots.
    let tls = match url.scheme() {
        "https" => {
            tls.with_platform_verifier().context("install ca-certificates or set SSL_CERT_FILE")?
        }
        _ => tls.with_root_certificates(RootCertStore::empty()),
    };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let connector = HttpsConnector::from((tcp, tls.with_no_client_auth()));
    Ok(legacy::Client::builder(TokioExecutor::new()).pool_idle_timeout(IDLE).build(connector))
}

/// The outer errors of an HTTP client name only its own layers.
pub fn root_cause(error: impl Into<anyhow::Error>) -> String {
    error.into().root_cause().to_string()
}
