//! The `hookwal` binary with default settings, one source and one destination.

use std::fs;
use std::net::SocketAddr;

use anyhow::{Context, Result};

use crate::load::Entrance;
use crate::process::Process;
use crate::trial::Bench;
use crate::wire::Connection;

pub const SECRET: &str = "whsec_YmVuY2htYXJrLXNpZ25pbmcta2V5LTMyLWJ5dGVzISE=";
const SOURCE: &str = "bench";
const DESTINATION: &str = "receiver";

pub struct Relay {
    pub process: Process,
    address: SocketAddr,
    token: String,
}

impl Relay {
    pub async fn start(bench: &Bench, receiver: SocketAddr) -> Result<Self> {
        let binary = &bench.options.binary;
        let binary = fs::canonicalize(binary)
            .with_context(|| format!("cannot find --binary {}", binary.display()))?;
        let scratch = bench.scratch()?;
        fs::write(scratch.path().join("hookwal.toml"), config(receiver))?;
        let token: String = (0..40).map(|_| fastrand::alphanumeric()).collect();

        let mut command = Process::command(bench.cores.subject, binary);
        command.args(["serve", "--config", "hookwal.toml", "--data-dir", "data"]);
        command.args(["--listen", "127.0.0.1:0"]).env("HOOKWAL_TOKEN", &token);
        let mut process = Process::spawn(&mut command, scratch)?;
        let announced = async |process: &Process| announced_address(&process.stderr());
        let address = process.wait_for("`listening on` line", announced).await?;
        process.wait_for("200 from /ready", async |_| ready(address).await).await?;
        Ok(Self { process, address, token })
    }

    /// `/in/SOURCE`
    pub fn inbound(&self) -> Entrance {
        Entrance::bare(self.address, &format!("/in/{SOURCE}"))
    }

    /// `/relay`
    pub fn envelope(&self) -> Entrance {
        Entrance {
            headers: format!("authorization: Bearer {}\r\n", self.token),
            before_body: format!(r#"{{"destination":"{DESTINATION}","body":"#),
            after_body: "}",
            ..Entrance::bare(self.address, "/relay")
        }
    }
}

fn config(receiver: SocketAddr) -> String {
    format!(
        r#"[sources.{SOURCE}]
verify = "none"

[destinations.{DESTINATION}]
url = "http://{receiver}/hook"
sources = ["{SOURCE}"]
secrets = ["{SECRET}"]
"#
    )
}

fn announced_address(stderr: &str) -> Option<SocketAddr> {
    let (_, rest) = stderr.split_once("listening on http://")?;
    // Something must follow the port, or the line may be only half written.
    let (address, _) = rest.split_once(|c| !matches!(c, '0'..='9' | '.' | ':'))?;
    address.trim_end_matches(['.', ':']).parse().ok()
}

async fn ready(address: SocketAddr) -> Option<()> {
    let mut connection = Connection::open(address).await.ok()?;
    connection.send(format!("GET /ready HTTP/1.1\r\nhost: {address}\r\n\r\n").as_bytes()).await;
    connection.receive(|answer| answer.is_success()).await.ok()??.then_some(())
}
