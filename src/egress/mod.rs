//! One HTTP or HTTPS attempt: the address guard, DNS, pooled connections and the cap on sockets.

mod connection;
mod dial;
mod dns;
mod guard;
mod pool;
mod reply;
mod socket;
mod target;
#[cfg(test)]
mod tests;
mod tls;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::HeaderMap;
use ipnet::IpNet;
use tokio::{sync::Semaphore, time::Instant};
use url::Url;

use self::{
    connection::{Broken, Connection},
    dial::Dialer,
    dns::Resolver,
    guard::Guard,
    pool::Pools,
    reply::Failure,
    target::Route,
    tls::Tls,
};
pub use self::{
    guard::{Blocked, Trust},
    reply::Reply,
    target::Target,
};
use crate::model::Cause;

/// Longer timeouts are cut to this, so that a deadline cannot overflow the clock.
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

/// What to POST. `host` and `content-length` are set here, whatever `headers` holds: room for
/// three more entries in it saves growing the map.
pub struct Request {
    pub headers: HeaderMap,
    pub body: Bytes,
    /// For the whole attempt, from when it has its turn at a socket.
    pub timeout: Duration,
    /// Whether the receiver has been answering. The others share at most half of the sockets.
    pub proven: bool,
}

/// The HTTP client that all destinations share.
pub struct Egress {
    dialer: Dialer,
    pools: Pools,
    /// As many as sockets. An attempt uses one socket at a time, so whoever holds a turn can
    /// always find a free socket or an idle one to close.
    turns: Semaphore,
    unproven_turns: Semaphore,
}

impl Egress {
    /// Call inside the runtime: a task closes idle sockets for as long as the client lives.
    pub fn new(allow: Vec<IpNet>, max_sockets: usize) -> Arc<Egress> {
        Self::with(
            Dialer { guard: Guard::new(allow), resolver: Resolver::system(), tls: Tls::default() },
            max_sockets,
        )
    }

    fn with(dialer: Dialer, max_sockets: usize) -> Arc<Egress> {
        let max_sockets = max_sockets.clamp(1, Semaphore::MAX_PERMITS);
        let egress = Arc::new(Egress {
            dialer,
            pools: Pools::new(max_sockets),
            turns: Semaphore::new(max_sockets),
            unproven_turns: Semaphore::new((max_sockets / 2).max(1)),
        });
        let weak = Arc::downgrade(&egress);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(pool::REAP_EVERY).await;
                let Some(egress) = weak.upgrade() else { return };
                egress.pools.reap();
            }
        });
        egress
    }

    /// Refuses, without I/O, a URL that the guard is certain to block. Other names are judged by
    /// their addresses, on connecting.
    pub fn check(&self, url: &Url) -> Result<(), Blocked> {
        self.dialer.guard.check(url)
    }

    pub fn allows_exactly(&self, allow: &[IpNet]) -> bool {
        self.dialer.guard.allow == allow
    }

    /// Prepares `url` for any number of attempts. One that HTTP cannot carry fails each of them.
    pub fn target(&self, url: &Url, trust: Trust) -> Target {
        Target(Route::new(url, trust, &self.pools))
    }

    /// Makes one attempt. Dropping the future closes its connection and frees its turn.
    pub async fn post(&self, target: &Target, request: Request) -> Reply {
        let route = match &target.0 {
            Ok(route) => route,
            Err(why) => return Failure::new(Cause::CONNECT, why).into(),
        };
        // Neither semaphore is ever closed, so these results always hold a permit.
        let _unproven =
            if request.proven { None } else { Some(self.unproven_turns.acquire().await) };
        let _turn = self.turns.acquire().await;

        let start = Instant::now();
        let deadline = start + request.timeout.min(MAX_TIMEOUT);
        let mut reply = self
            .attempt(route, request.headers, request.body, deadline)
            .await
            .unwrap_or_else(Reply::from);
        if reply.cause == Cause::TIMEOUT {
            // Whatever froze this connection has probably frozen its neighbours.
            route.pool.clear();
        }
        reply.duration = start.elapsed();
        reply
    }

    async fn attempt(
        &self,
        route: &Route,
        mut headers: HeaderMap,
        body: Bytes,
        deadline: Instant,
    ) -> Result<Reply, Failure> {
        if let Some(mut connection) = route.pool.take() {
            connection.remember(&headers);
            match connection.exchange(route.request(headers, body.clone()), deadline).await {
                Ok(reply) => return Ok(self.finish(route, connection, reply)),
                Err(Broken::Closed(_)) => headers = connection.recall(),
                Err(broken) => return Err(broken.into()),
            }
        }
        // Boxed, so that the handshakes' state does not swell the future of every attempt.
        let mut connection = Box::pin(self.open(route, deadline)).await?;
        let reply = connection.exchange(route.request(headers, body), deadline).await?;
        Ok(self.finish(route, connection, reply))
    }

    async fn open(&self, route: &Route, deadline: Instant) -> Result<Box<Connection>, Failure> {
        let addresses =
            self.dialer.addresses(&route.pool.origin, &route.pool.names, deadline).await?;
        let slot = self.pools.slot().await;
        let stream =
            self.dialer.dial(&route.pool.origin, &route.pool.names, &addresses, deadline).await?;
        Ok(Connection::new(stream, slot, deadline).await?)
    }

    fn finish(&self, route: &Route, connection: Box<Connection>, reply: Reply) -> Reply {
        if connection.is_reusable() {
            self.pools.put(&route.pool, connection);
        }
        reply
    }
}
