//! `hookwal bench`: load on a scratch relay, with an account of every message.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use hookwal_load::bodies::Bodies;
use hookwal_load::flow::Flow;
use hookwal_load::host::Host;
use hookwal_load::ledger::Latencies;
use hookwal_load::load::Rate;
use hookwal_load::relay::{MAIN, Relay, SECRET, route};
use serde_json::{Value, json};

use super::exit::Exit;
use super::output::{self, Format};
use super::progress::with_counter;
use super::signals;
use crate::config::parse_duration;

const LONGEST: Duration = Duration::from_mins(10);
const REDRAW: Duration = Duration::from_millis(100);
const REPORT: &[&str] = &[
    "per_second",
    "answer_ms",
    "delivery_ms",
    "peak_memory_mb",
    "accepted",
    "delivered",
    "refused",
    "lost",
    "repeated",
    "altered",
    "unsigned",
];

#[derive(clap::Args)]
pub struct Arguments {
    /// How long to send for, up to 10m
    #[arg(long, default_value = "10s", value_parser = parse_duration)]
    duration: Duration,
    /// How many connections send
    #[arg(long, default_value_t = 64, value_parser = value_parser!(u16).range(1..=512))]
    senders: u16,
    /// Messages a second [default: as many as the relay takes]
    #[arg(long, value_parser = value_parser!(u32).range(1..=1_000_000))]
    rate: Option<u32>,
    /// The size of each body
    #[arg(long, value_name = "BYTES", default_value_t = 1024, value_parser = value_parser!(u32).range(1..=1 << 20))]
    body_size: u32,
    /// Send the .json files of this folder instead
    #[arg(long, value_name = "DIR", conflicts_with = "body_size")]
    payloads: Option<PathBuf>,
    /// Where the scratch folder goes, and so which disk is measured
    #[arg(long, default_value = ".")]
    dir: PathBuf,
    #[command(flatten)]
    format: Format,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    // Dropping the measurement ends the relay and removes its folder.
    let stop = signals::stop()?;
    tokio::select! {
        measured = measure(arguments) => measured,
        () = stop => Err(Exit::Unfinished.because("interrupted")),
    }
}

async fn measure(arguments: Arguments) -> Result<()> {
    let Arguments { duration, senders, rate, body_size, payloads, dir, format } = arguments;
    ensure!(
        !duration.is_zero() && duration <= LONGEST,
        "--duration must be above zero, and at most 10m"
    );
    let bodies = match payloads {
        Some(folder) => Bodies::from_folder(&folder)?,
        None => Bodies::of_size(body_size as usize)?,
    };
    let flow = Flow::new(Rc::new(bodies), Some(SECRET))?;
    let binary = std::env::current_exe().context("cannot find this program's own file")?;
    let relay =
        Relay::start(&Host { binary, cores: None, folder: dir }, &route(MAIN, flow.address))
            .await?;

    flow.ledger.borrow_mut().open_window();
    let load =
        flow.load(relay.inbound(MAIN), senders, rate.map_or(Rate::Flat, Rate::PerSecond)).await?;
    let start = Instant::now();
    with_counter("{wide_bar} {msg}", async |bar| {
        bar.set_length(duration.as_millis() as u64);
        while let Some(left) = duration.checked_sub(start.elapsed()) {
            bar.set_position(start.elapsed().as_millis() as u64);
            bar.set_message(format!("{} delivered", flow.counts().delivered));
            tokio::time::sleep(left.min(REDRAW)).await;
        }
    })
    .await;
    load.stop().await?;
    flow.drain().await?;

    let report = report(&flow, start.elapsed(), relay.process.peak_resident_bytes()?);
    format.show(&report, |report| output::fields(report, REPORT))?;
    let counts = flow.counts();
    match counts.outstanding() + counts.altered + counts.unsigned {
        0 => Ok(()),
        broken => {
            Err(Exit::Unfinished
                .because(format!("{broken} messages were lost, altered or unsigned")))
        }
    }
}

/// The time runs until all is delivered, so a backlog earns nothing.
fn report(flow: &Flow, elapsed: Duration, peak_bytes: u64) -> Value {
    let (counts, ledger) = (flow.counts(), flow.ledger.borrow());
    let spread =
        |times: &Latencies| json!({"p50": times.millis_at(50.0), "p99": times.millis_at(99.0)});
    json!({
        "per_second": (counts.delivered as f64 / elapsed.as_secs_f64()).round() as u64,
        "answer_ms": spread(&ledger.timings.answer),
        "delivery_ms": spread(&ledger.timings.receiver),
        "peak_memory_mb": peak_bytes / 1_000_000,
        "accepted": counts.accepted,
        "delivered": counts.delivered,
        "refused": counts.refused,
        "lost": counts.outstanding(),
        "repeated": counts.repeated,
        "altered": counts.altered,
        "unsigned": counts.unsigned,
    })
}
