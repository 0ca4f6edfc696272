//! Reading a long history against reading a short one, and what keeping it costs.

mod archive;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;

use self::archive::{Archive, RARE};
use super::all_of;
use super::throughput::LEAST_OF_NGINX;
use crate::bench::Bench;
use crate::process::cpu_time;
use crate::relay::MAIN;
use crate::report::{median, verdict};
use crate::spell::Contender;
use crate::wire::Message;

const PAGE: usize = 100;
const MOST_RATIO: f64 = 2.0;
const MOST_SHARE: f64 = 0.1;
const MOST_SEARCH: Duration = Duration::from_secs(5);
const REPEATS: usize = 15;
/// A slow query is repeated only for this long.
const BUDGET: Duration = Duration::from_millis(500);

/// Common, rare and absent values. Capitals stand for an archive's `times`.
const FILTERS: [[&str; 3]; 9] = [
    ["status=cancelled", "status=completed", "status=pending"],
    ["destination=common", "destination=rare", "destination=absent"],
    ["source=api", "source=inbound", "source=absent"],
    ["type=common", "type=rare", "type=absent"],
    ["tenant=common", "tenant=rare", "tenant=absent"],
    ["cause=expired", "cause=connect", "cause=timeout"],
    ["since=START", "since=LATE", "since=END"],
    ["until=END", "until=EARLY", "until=START"],
    // The last has two common values that never meet.
    [
        "type=common&status=failed",
        "source=api&status=completed",
        "destination=common&cause=expired",
    ],
];

pub async fn run(bench: &Bench) -> Result<()> {
    println!("\nHistory");
    all_of([cost(bench).await, reading(bench).await])
}

/// History cannot be turned off, so its cost is its thread's share of the relay's CPU time.
async fn cost(bench: &Bench) -> Result<()> {
    let plain = Contender::plain(bench, |relay| relay.inbound(MAIN)).await?;
    plain.against_nginx(bench, "with history, against nginx", LEAST_OF_NGINX).await?;
    let process = &plain.relay.process;
    let Some(indexing) = process.thread_time("history")? else {
        verdict(false, "indexing: unknown, since no thread is named `history`");
        return Ok(());
    };
    let share = indexing.div_duration_f64(cpu_time(process.id())?);
    let claim =
        format!("indexing: {share:.3} of the relay's CPU; the target is {MOST_SHARE} or less");
    verdict(share <= MOST_SHARE, &claim);
    Ok(())
}

async fn reading(bench: &Bench) -> Result<()> {
    let [few, many] = [100_000, 10_000_000].map(|count| bench.options.scaled(count));
    println!(
        "About {few} finished deliveries against {many}. To save time only {} are pushed: the rest \
         go in arrays to paused\ndestinations, where a tenth expire and a job cancels the others. \
         Times are medians, with warm caches.",
        2 * RARE
    );
    let archives = [Archive::fill(bench, few).await?, Archive::fill(bench, many).await?];
    for (kind, list) in ["/deliveries", "/messages"].into_iter().enumerate() {
        let by_id = |archive: &Archive, turn: usize| format!("{list}/{}", archive.ids[turn][kind]);
        compare(&archives, &format!("{list}/ID"), archives[0].ids.len(), None, by_id).await?;
        for (filter, length) in FILTERS.iter().flat_map(|row| row.iter().zip([PAGE, PAGE, 0])) {
            let what = format!("{list}?{filter}");
            let path = |archive: &Archive, _| {
                let times = ["START", "EARLY", "LATE", "END"].into_iter().zip(archive.times);
                times.fold(what.clone(), |path, (name, time)| path.replace(name, &time.to_string()))
            };
            compare(&archives, &what, REPEATS, Some(length), path).await?;
        }
    }

    let Answer { time, stopped_early, .. } = get(&archives[1], "/messages?q=absent-text").await?;
    let ending = if stopped_early { "stopped early" } else { "did not say that it stopped early" };
    let claim = format!(
        "q for absent text: {ending}, in {time:.2?}; the target is to say so in under {MOST_SEARCH:?}"
    );
    verdict(stopped_early && time < MOST_SEARCH, &claim);
    Ok(())
}

struct Answer {
    time: Duration,
    /// If it is a list.
    length: Option<usize>,
    stopped_early: bool,
}

async fn get(archive: &Archive, path: &str) -> Result<Answer> {
    let mut client = archive.relay.client().await?;
    let start = Instant::now();
    let read = |answer: &Message| {
        let time = start.elapsed();
        let length = serde_json::from_slice::<Value>(answer.body)?.as_array().map(Vec::len);
        Ok(Answer { time, length, stopped_early: answer.header("hookwal-stopped-early").is_some() })
    };
    client.call("GET", path, "", read).await
}

/// Asks the archives in turn. An answer that gave up misses the target, however quick it was.
async fn compare(
    archives: &[Archive; 2],
    what: &str,
    turns: usize,
    length: Option<usize>,
    path: impl Fn(&Archive, usize) -> String,
) -> Result<()> {
    let (start, mut millis, mut gave_up) = (Instant::now(), [vec![], vec![]], false);
    for turn in (0..turns).take_while(|&turn| turn < 3 || start.elapsed() < BUDGET) {
        for (archive, millis) in archives.iter().zip(&mut millis) {
            let answer = get(archive, &path(archive, turn)).await?;
            let is_right = answer.stopped_early || answer.length == length;
            ensure!(is_right, "{what} listed {:?}, not {length:?}", answer.length);
            gave_up |= answer.stopped_early;
            millis.push(answer.time.as_secs_f64() * 1e3);
        }
    }
    let [short, long] = millis.map(|millis| median(millis.into_iter()).unwrap_or(f64::NAN));
    let (ratio, note) = (long / short, if gave_up { ", and stopped early" } else { "" });
    let claim = format!(
        "{what}: {short:.2} ms, then {long:.2}, or {ratio:.2} times{note}; the target is {MOST_RATIO} or less"
    );
    verdict(ratio <= MOST_RATIO && !gave_up, &claim);
    Ok(())
}
