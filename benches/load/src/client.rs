//! A kept connection to the relay's API.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::time::timeout;

use crate::wire::{Connection, Endpoint, Message};

/// A list waits for the index, which may be millions of records behind.
const PATIENCE: Duration = Duration::from_secs(300);

pub struct Client {
    connection: Connection,
    headers: String,
}

impl Client {
    pub async fn open(to: &Endpoint, token: &str) -> Result<Self> {
        let host = to.address;
        let headers = format!(
            "host: {host}\r\nauthorization: Bearer {token}\r\ncontent-type: application/json\r\n"
        );
        Ok(Self { connection: Connection::open(to).await?, headers })
    }

    /// Lends the answer to `read`. Fails unless it is a 2xx.
    pub async fn call<T>(
        &mut self,
        method: &str,
        path: &str,
        json: &str,
        read: impl FnOnce(&Message) -> Result<T>,
    ) -> Result<T> {
        let (headers, length) = (&self.headers, json.len());
        let request =
            format!("{method} {path} HTTP/1.1\r\n{headers}content-length: {length}\r\n\r\n{json}");
        self.connection.send(request.as_bytes()).await;
        let answer = self.connection.receive(|answer| {
            ensure!(
                answer.is_success(),
                "{method} {path} was refused: {}",
                String::from_utf8_lossy(answer.body)
            );
            read(answer)
        });
        let answer = timeout(PATIENCE, answer).await.unwrap_or(Ok(None))?;
        answer.with_context(|| format!("{method} {path} got no answer"))?
    }
}
