//! The HTTP client. It follows no redirect and uses no proxy, so a token goes only where it is sent.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use bytes::Bytes;
use http_body_util::Full;
use hyper_util::client::legacy;
use hyper_util::rt::TokioExecutor;
use url::Url;

use crate::tls::client::{Connector, connector, platform};

pub type Client = legacy::Client<Connector, Full<Bytes>>;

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
    // Plain HTTP has to work on a machine without roots.
    let tls = (url.scheme() == "https").then(platform).transpose()?;
    let connector = connector(tls, CONNECT_TIMEOUT);
    Ok(legacy::Client::builder(TokioExecutor::new()).pool_idle_timeout(IDLE).build(connector))
}

/// The outer errors of an HTTP client name only its own layers.
pub fn root_cause(error: impl Into<anyhow::Error>) -> String {
    error.into().root_cause().to_string()
}
