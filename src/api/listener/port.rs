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

/// A listening socket. It outlasts the runtime that serves it, so a node keeps its port, and the
/// connections that wait there, from one term to the next.
pub struct Bound {
    role: Role,
    pub address: SocketAddr,
    listener: std::net::TcpListener,
}

impl Bound {
    /// The main port, at `main`, and then the others that `server` asks for.
    pub fn all(main: SocketAddr, server: &Server) -> anyhow::Result<Vec<Self>> {
        let mut all = Vec::new();
        for (role, address, setting) in [
            (Role::Main, Some(main), "--listen"),
            (Role::Ingest, server.ingest_listen, "server.ingest_listen"),
            (Role::Metrics, server.metrics_listen, "server.metrics_listen"),
        ] {
            let Some(address) = address else { continue };
            let listener = bind(address).with_context(|| {
                format!("cannot listen on {address}; choose another address with {setting}")
            })?;
            all.push(Self {
                role,
                address: listener.local_addr()?,
                listener: listener.into_std()?,
            });
        }
        Ok(all)
    }
}

impl Port {
    pub fn open_all(bound: &[Bound], server: &Server) -> anyhow::Result<Vec<Self>> {
        let tls = server.tls.as_ref().map(super::tls::acceptor).transpose()?;
        let open = |&Bound { role, address, ref listener }| {
            let tls = tls.clone().filter(|_| role != Role::Metrics);
            Ok(Self { role, address, listener: TcpListener::from_std(listener.try_clone()?)?, tls })
        };
        bound.iter().map(open).collect()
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
