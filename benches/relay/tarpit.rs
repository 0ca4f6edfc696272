//! A receiver that takes every connection and never answers.

use std::net::SocketAddr;
use std::rc::Rc;

use anyhow::Result;
use tokio::io::{copy, sink};
use tokio::task::JoinSet;

use crate::receiver::listen;

/// Listens until it is dropped.
pub struct Tarpit {
    pub address: SocketAddr,
    /// Each open connection holds a clone.
    open: Rc<()>,
    _task: JoinSet<()>,
}

impl Tarpit {
    pub fn start() -> Result<Self> {
        let (listener, open) = (listen()?, Rc::new(()));
        let (address, counter) = (listener.local_addr()?, Rc::downgrade(&open));
        let mut task = JoinSet::new();
        task.spawn_local(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut stream, _)) = listener.accept().await {
                let counted = counter.upgrade();
                connections.spawn_local(async move {
                    let _ = copy(&mut stream, &mut sink()).await;
                    drop(counted);
                });
            }
        });
        Ok(Self { address, open, _task: task })
    }

    pub fn connections(&self) -> usize {
        Rc::strong_count(&self.open) - 1
    }
}
