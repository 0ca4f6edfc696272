//! Another program that stands where Hookwal does.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::process::Process;
use crate::wire::Connection;

pub struct Peer {
    pub processes: Vec<Process>,
    pub address: SocketAddr,
}

/// Peers cannot listen on port 0, so they borrow a free port from the kernel.
pub fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}

/// Runs `command`, and waits until something listens at `address`.
pub async fn listening(
    command: &mut Command,
    scratch: Rc<TempDir>,
    address: SocketAddr,
) -> Result<Process> {
    let mut process = Process::spawn(command, scratch)?;
    let probe = async |_: &Process| Connection::open(&address.into()).await.ok();
    let started = process.wait_for("listener", probe).await;
    started.context("a peer did not start; benches/run installs what it needs")?;
    Ok(process)
}
