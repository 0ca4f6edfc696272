//! The program that `hookwal listen` hands webhooks to.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::net::TcpStream;
use tokio::time::timeout;
use url::Url;

use super::transport::{self, CONNECT_TIMEOUT, Client, root_cause};
use crate::cli::exit::Exit;
use crate::model::Outcome;
use crate::policy::blames_message;

const EXCERPT_BYTES: usize = 1024;
/// The status decides, so a body that is slow to come is not waited for.
const EXCERPT_TIME: Duration = Duration::from_secs(1);

pub struct Program {
    client: Client,
    url: Url,
    timeout: Duration,
}

pub struct Reply {
    /// None if the program did not answer.
    pub status: Option<StatusCode>,
    pub reason: String,
    /// The start of a refusal's body.
    pub excerpt: String,
}

impl Reply {
    pub fn outcome(&self) -> Outcome {
        match self.status.map(|status| status.as_u16()) {
            Some(200..=299) => Outcome::Delivered,
            Some(status) if blames_message(status) => Outcome::Permanent,
            // Other statuses may come of a program that is still being written.
            _ => Outcome::Retryable,
        }
    }
}

impl Program {
    pub fn at(url: &str, timeout: Duration) -> Result<Self> {
        let url = transport::parse_url("--forward", url)?;
        Ok(Self { client: transport::client_for(&url)?, url, timeout })
    }

    pub fn origin(&self) -> String {
        transport::origin(&self.url)
    }

    /// Whether its port takes a connection. No request is sent.
    pub async fn probe(&self) -> Result<()> {
        let (host, port) = (self.url.host_str(), self.url.port_or_known_default());
        let address = format!("{}:{}", host.unwrap_or_default(), port.unwrap_or_default());
        let connected = async { timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await? };
        let down =
            |error| Exit::Unavailable.because(format!("cannot reach {}: {error}", self.origin()));
        connected.await.map(drop).map_err(down)
    }

    pub async fn post(&self, headers: &BTreeMap<String, String>, body_base64: &str) -> Reply {
        let answered = timeout(self.timeout, async {
            let mut request = Request::post(self.url.as_str());
            for (name, value) in headers {
                if !matches!(name.as_str(), "host" | "content-length" | "transfer-encoding") {
                    request = request.header(name, value.as_bytes());
                }
            }
            let request = request.body(STANDARD.decode(body_base64)?.into())?;
            anyhow::Ok(self.client.request(request).await?)
        });
        let reason = match answered.await {
            Ok(Ok(response)) => {
                let status = response.status();
                let excerpt = if status.is_success() {
                    String::new()
                } else {
                    excerpt(response.into_body()).await
                };
                return Reply {
                    status: Some(status),
                    reason: format!("HTTP {}", status.as_u16()),
                    excerpt,
                };
            }
            Ok(Err(error)) => root_cause(error),
            Err(_) => format!("no answer in {}", humantime::format_duration(self.timeout)),
        };
        Reply { status: None, reason, excerpt: String::new() }
    }
}

async fn excerpt(mut body: Incoming) -> String {
    let mut bytes = Vec::new();
    let reading = async {
        while bytes.len() < EXCERPT_BYTES
            && let Some(Ok(frame)) = body.frame().await
        {
            bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
        }
    };
    let _ = timeout(EXCERPT_TIME, reading).await;
    bytes.truncate(EXCERPT_BYTES);
    String::from_utf8_lossy(&bytes).into()
}
