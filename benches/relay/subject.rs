//! What stands between the senders and the receiver.

use std::net::SocketAddr;

use anyhow::Result;

use crate::bench::Bench;
use crate::load::Entrance;
use crate::nginx;
use crate::options::Subject;
use crate::process::Process;
use crate::relay::{MAIN, Relay, route};
use crate::tls::Sides;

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
