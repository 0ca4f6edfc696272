//! What stands between the senders and the receiver.

use std::net::SocketAddr;

use anyhow::Result;
use clap::ValueEnum;

use crate::load::Entrance;
use crate::nginx;
use crate::process::Process;
use crate::relay::{MAIN, Relay, route};
use crate::tls::Sides;
use crate::trial::Bench;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Subject {
    /// Nothing: the ceiling of the load and the receiver themselves
    Direct,
    /// A keep-alive proxy with one worker and no access log
    Nginx,
    /// Hookwal, through /in/SOURCE
    In,
    /// Hookwal, through /relay
    Relay,
}

impl Subject {
    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Nginx => "nginx",
            Self::In => "/in/SOURCE",
            Self::Relay => "/relay",
        }
    }

    pub fn is_hookwal(self) -> bool {
        matches!(self, Self::In | Self::Relay)
    }

    pub async fn start(
        self,
        bench: &Bench,
        receiver: SocketAddr,
    ) -> Result<(Entrance, Option<Process>)> {
        Ok(match self {
            Self::Direct => (Entrance::bare(receiver, "/hook"), None),
            Self::Nginx => {
                let mut nginx = nginx::start(bench, receiver, Sides::default()).await?;
                (Entrance::bare(nginx.address, "/hook"), nginx.processes.pop())
            }
            Self::In | Self::Relay => {
                let relay = Relay::start(bench, &route(MAIN, receiver)).await?;
                let entrance =
                    if self == Self::In { relay.inbound(MAIN) } else { relay.envelopes(&[MAIN]) };
                (entrance, Some(relay.process))
            }
        })
    }
}
