//! The settings of the process as a whole.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytesize::{ByteSize, MIB};
use ipnet::IpNet;
use url::Url;

use super::error::{Invalid, field, list};
use super::spec::{LogSpec, ServerSpec, StorageSpec, TlsSpec};
use super::value::{
    choice, network, number, parse_duration, parse_listen, parse_rate, parse_url, period, size,
    timeout,
};
use crate::policy::Rate;

#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub listen: SocketAddr,
    /// Where the other nodes of a cluster reach this one.
    pub advertise: Option<Url>,
    pub max_body: usize,
    /// Where providers reach the relay.
    pub public_url: Option<Arc<Url>>,
    pub header_timeout: Duration,
    /// The grace before a body must flow at 16 KiB a second.
    pub body_timeout: Duration,
    pub idle_timeout: Duration,
    pub max_connections: usize,
    pub ingest_listen: Option<SocketAddr>,
    pub metrics_listen: Option<SocketAddr>,
    pub tls: Option<TlsFiles>,
    pub trusted_proxies: Vec<IpNet>,
    pub sender_rate: Option<Rate>,
}

/// Already joined to the file's directory.
#[derive(Clone, Debug, PartialEq)]
pub struct TlsFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
}

impl ServerSpec {
    pub fn compile(self, directory: &Path) -> Result<Server, Invalid> {
        let seconds = |key, value, default| {
            Ok(field(key, value, timeout)?.unwrap_or(Duration::from_secs(default)))
        };
        let body_size = |text: &str| size(text, ByteSize::b(1)..=ByteSize::mib(256));
        let connections = |text: &str| number(text, 1..=1_000_000);
        Ok(Server {
            listen: field("listen", self.listen, parse_listen)?
                .unwrap_or((Ipv4Addr::LOCALHOST, 3000).into()),
            advertise: field("advertise", self.advertise, parse_url)?,
            max_body: field("max_body", self.max_body, body_size)?.unwrap_or(25 * MIB) as usize,
            public_url: field("public_url", self.public_url, parse_url)?.map(Arc::new),
            header_timeout: seconds("header_timeout", self.header_timeout, 10)?,
            body_timeout: seconds("body_timeout", self.body_timeout, 10)?,
            idle_timeout: seconds("idle_timeout", self.idle_timeout, 75)?,
            max_connections: field("max_connections", self.max_connections, connections)?
                .unwrap_or(10_000),
            ingest_listen: field("ingest_listen", self.ingest_listen, parse_listen)?,
            metrics_listen: field("metrics_listen", self.metrics_listen, parse_listen)?,
            tls: self
                .tls
                .map(|tls| tls.compile(directory))
                .transpose()
                .map_err(|e| e.within("tls"))?,
            trusted_proxies: list("trusted_proxies", self.trusted_proxies, network)?
                .unwrap_or_default(),
            sender_rate: field("sender_rate", self.sender_rate, parse_rate)?,
        })
    }
}

impl TlsSpec {
    fn compile(self, directory: &Path) -> Result<TlsFiles, Invalid> {
        // Errors name the path, so a key pasted in its place must stop here.
        let path = |key, text: String| match text.is_empty() || text.contains("-----BEGIN") {
            true => Err(Invalid::new(key, "expected the path of a PEM file")),
            false => Ok(directory.join(text)),
        };
        Ok(TlsFiles { cert: path("cert", self.cert)?, key: path("key", self.key)? })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Storage {
    /// Already joined to the file's directory.
    pub data_dir: Option<PathBuf>,
    pub segment_size: u64,
    pub idempotency_window: Duration,
    pub retention: Duration,
    pub max_size: Option<u64>,
    pub postgres: Option<DatabaseUrl>,
}

/// It holds a password, which `Debug` leaves out.
#[derive(Clone, PartialEq)]
pub struct DatabaseUrl(pub String);

impl std::fmt::Debug for DatabaseUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("DatabaseUrl").finish_non_exhaustive()
    }
}

impl StorageSpec {
    pub fn compile(self, directory: &Path) -> Result<Storage, Invalid> {
        let day = Duration::from_secs(24 * 3600);
        let up_to = |min, max| move |text: &str| size(text, min..=max);
        let max_size = field("max_size", self.max_size, up_to(ByteSize::mib(1), ByteSize::pib(1)))?;
        // Space comes back a segment at a time, so a small store needs small segments.
        let segment_size =
            field("segment_size", self.segment_size, up_to(ByteSize::kib(4), ByteSize::gib(1)))?
                .unwrap_or((max_size.unwrap_or(u64::MAX) / 8).min(128 * MIB));
        if max_size.is_some_and(|max| max < 2 * segment_size) {
            return Err(Invalid::new("max_size", "must be at least twice `segment_size`"));
        }
        let data_dir = field("data_dir", self.data_dir, |text| match text {
            "" => Err("expected the path of a directory".into()),
            path => Ok(directory.join(path)),
        })?;
        Ok(Storage {
            data_dir,
            postgres: field("postgres", self.postgres, |url| {
                let is_url = ["postgres://", "postgresql://"]
                    .iter()
                    .any(|scheme| url.trim().starts_with(scheme));
                is_url
                    .then(|| DatabaseUrl(url.into()))
                    .ok_or_else(|| "expected a URL that starts with postgresql://".into())
            })?,
            segment_size,
            idempotency_window: field("idempotency_window", self.idempotency_window, period)?
                .unwrap_or(day),
            retention: field("retention", self.retention, parse_duration)?.unwrap_or(7 * day),
            max_size,
        })
    }
}

/// Which attempts get a line on standard output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttemptLog {
    All,
    Failures,
    None,
}

impl LogSpec {
    pub fn compile(self) -> Result<AttemptLog, Invalid> {
        let words = [
            ("all", AttemptLog::All),
            ("failures", AttemptLog::Failures),
            ("none", AttemptLog::None),
        ];
        Ok(field("attempts", self.attempts, |text| choice(text, &words))?
            .unwrap_or(AttemptLog::All))
    }
}
