//! A steady stream, well under capacity, beside what the disk alone takes.

use anyhow::Result;

use super::interleave;
use crate::bench::Bench;
use crate::disk;
use crate::load::Rate;
use crate::report::{self, Series, median, number};

const PER_SECOND: u32 = 2_000;
const MOST_MILLIS_OVER_SYNC: f64 = 1.0;

pub async fn run(bench: &Bench) -> Result<()> {
    let mut syncs = Vec::new();
    let all = interleave(bench, Rate::PerSecond(PER_SECOND), async || {
        syncs.push(disk::time_syncs(bench, PER_SECOND).await?);
        Ok(())
    })
    .await?;

    let late = |s: &Series, at| number(s.median(|t| t.timings.lateness.millis_at(at)), 2);
    report::table(
        &format!(
            "Latency at {PER_SECOND} a second: the pace kept, and how many ms late sends were"
        ),
        &all,
        &[
            ("messages/s", &|s| number(s.median(|t| t.rate), 0)),
            ("late p50", &|s| late(s, 50.0)),
            ("late p99", &|s| late(s, 99.0)),
            ("late max", &|s| late(s, 100.0)),
        ],
    );
    report::latencies(&all);
    let sync = |at| median(syncs.iter().map(|round| round.millis_at(at)));
    let (p50, p99) = (number(sync(50.0), 2), number(sync(99.0), 2));
    println!("One append of 1 KB and its fdatasync: p50 {p50}, p99 {p99}");
    report::ledger(&all)?;

    for series in all.iter().filter(|series| series.subject.is_hookwal()) {
        let receiver = series.median(|trial| trial.timings.receiver.millis_at(99.0));
        let Some((receiver, sync)) = receiver.zip(sync(99.0)) else { continue };
        // Times run from the actual send, so they flatter a subject that holds the senders back.
        let kept_pace = series.median(|trial| trial.rate) >= Some(0.98 * f64::from(PER_SECOND));
        let over = receiver - sync;
        let claim = format!(
            "p99 to the receiver is one sync's {over:+.2} ms{}; the target is \
             +{MOST_MILLIS_OVER_SYNC} or less",
            if kept_pace { "" } else { ", and the pace was not kept" }
        );
        report::target(series, kept_pace && over <= MOST_MILLIS_OVER_SYNC, &claim);
    }
    Ok(())
}
