//! The `hookwal` binary: its config, its entrances, admin calls and restarts.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::sleep;
use tokio_rustls::TlsConnector;

use crate::client::Client;
use crate::host::Host;
use crate::load::Entrance;
use crate::process::Process;
use crate::wire::{Endpoint, Message};

pub const SECRET: &str = "whsec_YmVuY2htYXJrLXNpZ25pbmcta2V5LTMyLWJ5dGVzISE=";
/// The name of the route that most scenarios have.
pub const MAIN: &str = "bench";

/// Config for a destination. More of its keys may follow.
pub fn destination(name: &str, receiver: SocketAddr) -> String {
    format!("[destinations.{name}]\nurl = 'http://{receiver}/{name}'\n")
}

/// Config for a source, and a destination of the same name that signs with `SECRET`.
pub fn route(name: &str, receiver: SocketAddr) -> String {
    let destination = destination(name, receiver);
    format!(
        "[sources.{name}]\nverify = 'none'\n\
         {destination}sources = ['{name}']\nsecrets = ['{SECRET}']\n"
    )
}

pub struct Relay {
    pub process: Process,
    /// From the start of the process to its first 200 from `/ready`.
    pub start_up: Duration,
    endpoint: Endpoint,
    token: String,
}

impl Relay {
    pub async fn start(host: &impl AsRef<Host>, config: &str) -> Result<Self> {
        Self::start_with(host, config, None).await
    }

    /// With `tls`, for a config that has `server.tls`.
    pub async fn start_with(
        host: &impl AsRef<Host>,
        config: &str,
        tls: Option<TlsConnector>,
    ) -> Result<Self> {
        let scratch = host.as_ref().scratch()?;
        fs::write(scratch.path().join("hookwal.toml"), config)?;
        Self::launch(host.as_ref(), scratch, tls).await
    }

    async fn launch(host: &Host, scratch: Rc<TempDir>, tls: Option<TlsConnector>) -> Result<Self> {
        let token: String = (0..40).map(|_| fastrand::alphanumeric()).collect();

        let mut command = host.command()?;
        command.args(["serve", "--config", "hookwal.toml", "--data-dir", "data"]);
        command.args(["--listen", "127.0.0.1:0"]).env("HOOKWAL_TOKEN", &token);
        let start = Instant::now();
        let mut process = Process::spawn(&mut command, scratch)?;
        let announced = async |process: &Process| announced_address(&process.stderr());
        let address = process.wait_for("`listening on` line", announced).await?;
        let endpoint = Endpoint { address, tls };
        let ready = async |_: &Process| call(&endpoint, &token, "GET", "/ready", "").await.ok();
        process.wait_for("200 from /ready", ready).await?;
        Ok(Self { process, start_up: start.elapsed(), endpoint, token })
    }

    /// Ends it with `signal`, starts it on the same data, and gives the time that the start took.
    pub async fn restart(&mut self, host: &impl AsRef<Host>, signal: Signal) -> Result<Duration> {
        self.process.end(signal).await?;
        let (scratch, tls) = (self.process.scratch.clone(), self.endpoint.tls.clone());
        *self = Self::launch(host.as_ref(), scratch, tls).await?;
        Ok(self.start_up)
    }

    /// `hookwal`, set to reach this relay and its data.
    pub fn command(&self, host: &impl AsRef<Host>) -> Result<Command> {
        let mut command = host.as_ref().command()?;
        command.current_dir(self.process.scratch.path()).env("HOOKWAL_DATA_DIR", "data");
        command.env("HOOKWAL_URL", format!("http://{}", self.endpoint.address));
        command.env("HOOKWAL_TOKEN", &self.token);
        Ok(command)
    }

    /// Replaces the config that the next start or reload reads.
    pub fn configure(&self, config: &str) -> Result<()> {
        Ok(fs::write(self.process.scratch.path().join("hookwal.toml"), config)?)
    }

    /// Fails unless the answer is a 2xx. An empty one gives `null`.
    pub async fn admin(&self, method: &str, path: &str, json: &str) -> Result<Value> {
        call(&self.endpoint, &self.token, method, path, json).await
    }

    pub async fn client(&self) -> Result<Client> {
        Client::open(&self.endpoint, &self.token).await
    }

    /// Asks for an answer that does not end, and reads no more of it than its status.
    pub async fn stream(&self, path: &str) -> Result<TcpStream> {
        let Self { endpoint: Endpoint { address, .. }, token, .. } = self;
        let (mut stream, mut status) = (TcpStream::connect(address).await?, [0; 12]);
        let request = format!(
            "GET {path} HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {token}\r\n\r\n"
        );
        stream.write_all(request.as_bytes()).await?;
        stream.read_exact(&mut status).await?;
        ensure!(status.ends_with(b"200"), "GET {path} was refused");
        Ok(stream)
    }

    /// Returns once history has all that was answered, since a list has to wait for that.
    pub async fn indexed(&self) -> Result<()> {
        self.admin("GET", "/messages?limit=1", "").await.map(drop)
    }

    /// Waits for as long as a counter of `/stats` keeps moving towards `count`.
    pub async fn reach(&self, counter: &str, count: usize) -> Result<()> {
        const STUCK: Duration = Duration::from_secs(60);
        let (mut last, mut moved) = (Value::Null, Instant::now());
        while last != count {
            let now = self.admin("GET", "/stats", "").await?[counter].take();
            if now != last {
                (last, moved) = (now, Instant::now());
            }
            ensure!(moved.elapsed() < STUCK, "`{counter}` stays at {last}, not {count}");
            sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }

    pub async fn operate(&self, destination: &str, action: &str) -> Result<Value> {
        self.admin("POST", &format!("/destinations/{destination}/{action}"), "").await
    }

    /// The bytes in the data folder. A file may go while they are counted.
    pub fn folder_size(&self) -> Result<u64> {
        let files = fs::read_dir(self.process.scratch.path().join("data"))?;
        Ok(files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum())
    }

    /// `/in/SOURCE`
    pub fn inbound(&self, source: &str) -> Entrance {
        Entrance::bare(self.endpoint.clone(), &format!("/in/{source}"))
    }

    /// `/relay`, naming these destinations in turn.
    pub fn envelopes(&self, destinations: &[impl AsRef<str>]) -> Entrance {
        let field = |name: &str| format!(r#""destination":"{name}""#);
        self.envelopes_with(destinations.iter().map(|name| field(name.as_ref())))
    }

    /// `/relay`, with each of these runs of JSON fields beside the body in turn.
    pub fn envelopes_with(&self, fields: impl Iterator<Item = String>) -> Entrance {
        Entrance {
            headers: format!("authorization: Bearer {}\r\n", self.token),
            before_body: fields.map(|fields| format!(r#"{{{fields},"body":"#)).collect(),
            after_body: "}",
            ..Entrance::bare(self.endpoint.clone(), "/relay")
        }
    }
}

fn announced_address(stderr: &str) -> Option<SocketAddr> {
    let (_, rest) = stderr.split_once("listening on http")?.1.split_once("://")?;
    // Something must follow the port, or the line may be only half written.
    let (address, _) = rest.split_once(|c| !matches!(c, '0'..='9' | '.' | ':'))?;
    address.trim_end_matches(['.', ':']).parse().ok()
}

async fn call(to: &Endpoint, token: &str, method: &str, path: &str, json: &str) -> Result<Value> {
    let read = |answer: &Message| match answer.body {
        [] => Ok(Value::Null),
        body => Ok(serde_json::from_slice(body)?),
    };
    Client::open(to, token).await?.call(method, path, json, read).await
}
