//! The listening sockets, and what each is for.

use std::net::SocketAddr;

use anyhow::Context;
use tokio::net::{TcpListener, TcpSocket};
use tokio_rustls::TlsAcceptor;

use crate::config::Server;

const BACKLOG: u32 = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Main,
    Ingest,
    Metrics,
}

impl Role {
    /// The most of all connections that it may hold. Floods elsewhere leave the main port room.
    pub(super) fn share_of(self, connections: usize) -> usize {
        match self {
            Self::Main => connections,
            Self::Ingest => (connections * 3 / 4).max(1),
            Self::Metrics => (connections / 16).max(1),
        }
    }
}

pub struct Port {
    pub role: Role,
    pub address: SocketAddr,
    pub(super) listener: TcpListener,
    pub(super) tls: Option<TlsAcceptor>,
}

impl Port {
    /// The main port, at `main`, and then the others that `server` asks for.
    pub fn bind_all(main: SocketAddr, server: &Server) -> anyhow::Result<Vec<Self>> {
        let tls = server.tls.as_ref().map(super::tls::acceptor).transpose()?;
        let mut ports = Vec::new();
        for (role, address, tls, setting) in [
            (Role::Main, Some(main), tls.clone(), "--listen"),
            (Role::Ingest, server.ingest_listen, tls, "server.ingest_listen"),
            (Role::Metrics, server.metrics_listen, None, "server.metrics_listen"),
        ] {
            let Some(address) = address else { continue };
            let listener = bind(address).with_context(|| {
                format!("cannot listen on {address}; choose another address with {setting}")
            })?;
            ports.push(Self { role, address: listener.local_addr()?, listener, tls });
        }
        Ok(ports)
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }
}

fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}
