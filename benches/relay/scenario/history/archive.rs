//! A relay with a known past. Rare values are the oldest, so a scan from the newest cannot pass.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use tokio::net::TcpSocket;
use tokio::time::sleep;

use crate::bench::Bench;
use crate::flow::Flow;
use crate::relay::{Relay, SECRET, destination, route};

/// More than a page, so that both sizes of archive give answers of the same length.
pub const RARE: usize = 120;
const BODY: usize = 100;
const IDS: i32 = 300;

pub struct Archive {
    pub relay: Relay,
    /// Before all, after the rare ones, before the last `RARE`, and after all.
    pub times: [Timestamp; 4],
    /// A delivery's id and its message's, from all through the past.
    pub ids: Vec<[String; 2]>,
}

impl Archive {
    pub async fn fill(bench: &Bench, count: usize) -> Result<Self> {
        let (pushed, unsent) = (Flow::of_size(BODY)?, Flow::of_size(BODY)?);
        // Bound but not listening, so it refuses connections.
        let closed = TcpSocket::new_v4()?;
        closed.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let config = [
            route("inbound", pushed.address),
            destination("rare", pushed.address),
            format!("tenant = 'rare'\nsecrets = ['{SECRET}']\n"),
            destination("refusing", closed.local_addr()?),
            "retry = { attempts = 1 }\ncircuit = false\n".into(),
            destination("common", unsent.address),
            "tenant = 'common'\n".into(),
            destination("expiring", unsent.address),
            "tenant = 'common'\nmax_age = '100ms'\n".into(),
        ];
        let relay = Relay::start(bench, &config.concat()).await?;
        relay.operate("common", "pause").await?;
        relay.operate("expiring", "pause").await?;
        let fields =
            |to, label| format!(r#""destination":"{to}","type":"{label}","tenant":"{label}""#);
        let send = |to: &[&'static str], label| {
            relay.envelopes_with(to.iter().map(|to| fields(*to, label))).in_arrays(1_000)
        };

        let start = mark().await;
        pushed.store(relay.inbound("inbound"), RARE).await?;
        pushed.store(send(&["rare"], "rare"), RARE).await?;
        pushed.settle().await?;
        unsent.store(relay.envelopes(&["refusing"]).in_arrays(RARE), RARE).await?;
        let early = mark().await;
        let tens = count.saturating_sub(4 * RARE).div_ceil(10).max(RARE);
        let mut mix = ["common"; 10];
        mix[0] = "expiring";
        unsent.store(send(&mix, "common"), 10 * tens).await?;
        let late = mark().await;
        unsent.store(send(&["common"], "common"), RARE).await?;
        let end = mark().await;

        relay.admin("POST", "/jobs", r#"{"action":"cancel","destination":"common"}"#).await?;
        relay.reach("cancelled", 9 * tens + RARE).await?;
        relay.reach("dead_letters", tens + RARE).await?;

        let mut ids = Vec::new();
        for step in 0..IDS {
            let until = early + late.duration_since(early) * step / IDS;
            let page =
                relay.admin("GET", &format!("/deliveries?limit=1&until={until}"), "").await?;
            let id =
                |field| page[0][field].as_str().map(str::to_owned).context("no delivery listed");
            ids.push([id("id")?, id("message_id")?]);
        }
        Ok(Self { relay, times: [start, early, late, end], ids })
    }
}

/// A time that is clear of the messages on both sides of it.
async fn mark() -> Timestamp {
    const MARGIN: Duration = Duration::from_millis(20);
    sleep(MARGIN).await;
    let now = Timestamp::now();
    sleep(MARGIN).await;
    now
}
