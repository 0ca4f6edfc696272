//! Connections, with libpq's meaning of `sslmode` and `sslrootcert`.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use tokio_postgres::config::{LoadBalanceHosts, TargetSessionAttrs};
use tokio_postgres::{Client, Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::tls::{client, pem};

/// For each host.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Further tries for each host after the first, and how long after one the next begins.
const SPARE_TRIES: u32 = 7;
const STAGGER: Duration = Duration::from_millis(400);
/// The connections that a follower holds ready are idle for days, and a NAT would forget them.
const KEEPALIVE: Duration = Duration::from_secs(60);
/// A commit that is not on disk, or not on the synchronous standby, must not be acknowledged.
const DURABLE: &str = "SELECT set_config('synchronous_commit', 'on', false)
                       WHERE current_setting('synchronous_commit') <> 'remote_apply'";

/// It holds a password, so it has no `Debug`.
#[derive(Clone)]
pub struct Database {
    config: Config,
    tls: MakeRustlsConnect,
}

impl Database {
    /// The error never repeats the URL.
    pub fn new(url: &str) -> Result<Self, String> {
        let (base, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        let (mut verifies, mut roots, mut rest) = (false, None, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", "verify-full" | "verify-ca")) => {
                    verifies = true;
                    rest.push("sslmode=require");
                }
                Some(("sslrootcert", path)) => {
                    roots = Some(percent_encoding::percent_decode_str(path).decode_utf8_lossy())
                }
                _ => rest.push(pair),
            }
        }
        let url =
            if rest.is_empty() { base.to_owned() } else { format!("{base}?{}", rest.join("&")) };
        // The parser's own words can quote a piece of the password.
        let mut config: Config = url.parse().map_err(|_| {
            "expected a URL such as postgresql://user:password@host/database, with the password \
             percent-encoded, and any sslmode one of disable, prefer, require, verify-ca and \
             verify-full"
        })?;
        config.target_session_attrs(TargetSessionAttrs::ReadWrite).application_name("hookwal");
        config.load_balance_hosts(LoadBalanceHosts::Random);
        config.keepalives_idle(config.get_keepalives_idle().min(KEEPALIVE));
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT));
        let tls =
            tls(verifies, roots.as_deref()).map_err(|why| format!("cannot set up TLS: {why}"))?;
        Ok(Self { config, tls: MakeRustlsConnect::new(tls) })
    }

    /// A host that takes the connection and then hangs holds up a whole try. So the hosts come in
    /// random order, and more tries begin beside a slow one.
    pub(super) async fn connect(&self) -> io::Result<Client> {
        let other_hosts = self.config.get_hosts().len().saturating_sub(1) as u32;
        let tries = (0..=SPARE_TRIES * other_hosts).map(|earlier| {
            Box::pin(async move {
                tokio::time::sleep(STAGGER * earlier).await;
                self.try_hosts().await
            })
        });
        futures_util::future::select_all(tries).await.0
    }

    async fn try_hosts(&self) -> io::Result<Client> {
        let connecting = async {
            // rustls wants a host's name, which a Unix socket lacks.
            let is_local = |host: &_| matches!(host, tokio_postgres::config::Host::Unix(_));
            let client = if self.config.get_hosts().iter().all(is_local) {
                let (client, connection) = self.config.connect(NoTls).await?;
                tokio::spawn(connection);
                client
            } else {
                let (client, connection) = self.config.connect(self.tls.clone()).await?;
                tokio::spawn(connection);
                client
            };
            client.batch_execute(DURABLE).await.map(|()| client)
        };
        let patience = self.config.get_connect_timeout().map_or(CONNECT_TIMEOUT, |&each| each)
            * self.config.get_hosts().len() as u32
            + CONNECT_TIMEOUT / 2;
        tokio::time::timeout(patience, connecting).await?.map_err(failure)
    }
}

/// With its causes, which tokio-postgres leaves out of its own text.
pub(super) fn failure(error: tokio_postgres::Error) -> io::Error {
    io::Error::other(format!("{:#}", anyhow::Error::new(error)))
}

fn tls(verifies: bool, roots: Option<&str>) -> anyhow::Result<ClientConfig> {
    Ok(match roots {
        Some("system") => client::platform()?,
        Some(path) => {
            let file = std::fs::read(path).map_err(|error| format!("cannot read it: {error}"));
            let certificates = file.and_then(|file| pem::certificates(&file));
            let certificates = certificates.map_err(|why| anyhow::anyhow!("sslrootcert: {why}"))?;
            client::trusting(pem::roots(certificates)?)
        }
        None if verifies => client::platform()?,
        None => {
            let builder = client::builder();
            let verifier = Arc::new(AnyCertificate(builder.crypto_provider().clone()));
            builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth()
        }
    })
}

/// `prefer` and `require` encrypt, and do not ask who the server is.
#[derive(Debug)]
struct AnyCertificate(Arc<CryptoProvider>);

type Checked = Result<HandshakeSignatureValid, rustls::Error>;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Checked {
        verify_tls12_signature(
            message,
            certificate,
            signed,
            &self.0.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Checked {
        verify_tls13_signature(
            message,
            certificate,
            signed,
            &self.0.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}
