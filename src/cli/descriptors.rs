//! Shares out the process's file descriptors, so that no flood of sockets leaves the log without.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// For the log's files, the runtime and name lookups.
const RESERVED: u64 = 64;
const MOST: u64 = 1 << 20;
const MOST_OUTBOUND: usize = 16_384;

pub struct Sockets {
    pub inbound: usize,
    pub outbound: usize,
}

pub fn raise_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // If the limit cannot be raised, the shares are just smaller.
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit { current: Some(maximum.unwrap_or(MOST).min(MOST)), maximum },
    );
}

pub fn share_out(max_connections: usize) -> Sockets {
    raise_limit();
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(MOST);
    let sockets = limit.saturating_sub(RESERVED).max(8) as usize;
    let inbound = max_connections.min(sockets / 2);
    Sockets { inbound, outbound: (sockets - inbound).min(MOST_OUTBOUND) }
}
