//! Whom a client trusts.

use std::sync::Arc;
use std::time::Duration;

use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
use rustls_platform_verifier::BuilderVerifierExt;

pub type Connector = HttpsConnector<HttpConnector>;

#[derive(Debug, thiserror::Error)]
#[error("{0}; install ca-certificates or set SSL_CERT_FILE")]
pub struct NoRoots(rustls::Error);

pub fn builder() -> ConfigBuilder<ClientConfig, WantsVerifier> {
    ClientConfig::builder_with_provider(Arc::new(default_provider()))
        .with_safe_default_protocol_versions()
        .expect("the default provider has the default versions")
}

/// Verifies as the platform does. On Linux this reads files: the system's roots, or `SSL_CERT_FILE`.
pub fn platform() -> Result<ClientConfig, NoRoots> {
    Ok(builder().with_platform_verifier().map_err(NoRoots)?.with_no_client_auth())
}

pub fn trusting(roots: impl Into<Arc<RootCertStore>>) -> ClientConfig {
    builder().with_root_certificates(roots).with_no_client_auth()
}

/// For hyper's own client. Without `tls` it trusts nobody, and so serves only for plain HTTP.
pub fn connector(tls: Option<ClientConfig>, connect_timeout: Duration) -> Connector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(connect_timeout));
    (tcp, tls.unwrap_or_else(|| trusting(RootCertStore::empty()))).into()
}
