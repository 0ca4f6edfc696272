//! TLS, verified as the platform does it. On Linux `SSL_CERT_FILE` replaces the system's roots.

use std::sync::Arc;

use rustls::{ClientConfig, crypto::aws_lc_rs, pki_types::ServerName};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use url::Host;

use super::{
    reply::Failure,
    socket::{Socket, Stream},
};
use crate::model::Cause;

/// Reads the roots at first use, so that a machine without any still starts and delivers over HTTP.
#[derive(Default)]
pub(super) struct Tls(pub OnceCell<TlsConnector>);

impl Tls {
    pub async fn secure(&self, host: &Host, socket: Socket) -> Result<Box<dyn Stream>, Failure> {
        let name = match host {
            Host::Domain(name) => ServerName::try_from(name.clone())
                .map_err(|error| Failure::new(Cause::TLS, error))?,
            Host::Ipv4(address) => (*address).into(),
            Host::Ipv6(address) => (*address).into(),
        };
        let connector = self.0.get_or_try_init(load).await?;
        let stream = connector
            .connect(name, socket)
            .await
            .map_err(|error| Failure::of(Cause::TLS, &error))?;
        Ok(Box::new(stream))
    }
}

async fn load() -> Result<TlsConnector, Failure> {
    let config = tokio::task::spawn_blocking(platform_config)
        .await
        .map_err(|error| Failure::new(Cause::TLS, error))?;
    let config = config.map_err(|error| {
        Failure::new(
            Cause::TLS,
            format_args!("{error}; install ca-certificates or set SSL_CERT_FILE"),
        )
    })?;
    Ok(Arc::new(config).into())
}

fn platform_config() -> Result<ClientConfig, rustls::Error> {
    let mut config = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_platform_verifier()?
        .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(config)
}
