//! What an operator waits for, on a small store and on one ten times as large.

use std::fs::File;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::fs::{Advice, fadvise};
use rustix::process::Signal;

use crate::bench::Bench;
use crate::flow::Flow;
use crate::process::Process;
use crate::puller;
use crate::relay::{MAIN, Relay, SECRET, route};

type Times = Vec<(&'static str, Duration)>;

pub async fn run(bench: &Bench) -> Result<()> {
    let counts = [20_000, 200_000].map(|count| bench.options.scaled(count));
    println!("\nOperations: seconds, with {} messages and with {}", counts[0], counts[1]);
    let (small, large) = (measure(bench, counts[0]).await?, measure(bench, counts[1]).await?);
    for ((what, small), (_, large)) in small.into_iter().zip(large) {
        let [small, large] = [small, large].map(|time| time.as_secs_f64());
        println!("{what:44}{small:8.3}{large:8.3}{:7.1} times", large / small);
    }
    Ok(())
}

async fn measure(bench: &Bench, count: usize) -> Result<Times> {
    let flow = Flow::new(bench.bodies.clone(), Some(SECRET))?;
    let config = route(MAIN, flow.address);
    let mut relay = Relay::start(bench, &format!("{config}max_age = '100ms'\n")).await?;
    relay.operate(MAIN, "pause").await?;
    let storing = flow.store(relay.envelopes(&[MAIN]).in_arrays(100), count).await?;
    relay.reach("dead_letters", count).await?;
    relay.indexed().await?;

    let mut times = vec![("store them, in arrays of 100", storing)];
    for (what, arguments, lines) in [
        ("hookwal messages", "messages --json", None),
        ("hookwal messages -q, for text in none", "messages --json -q absent-text", None),
        ("hookwal export messages", "export messages", Some(count)),
        ("hookwal export dead-letters", "export dead-letters", Some(count)),
        ("hookwal wal verify", "wal verify", None),
        ("hookwal backup", "backup copy", None),
    ] {
        let mut command = relay.command(bench)?;
        times.push((what, time(&relay, command.args(arguments.split(' ')), lines)?));
    }
    for (what, script) in [
        ("  floor: grep through the folder", "! grep -rqF absent-text data"),
        ("  floor: cp and sync", "cp -r data plain-copy && sync plain-copy/*"),
    ] {
        let mut command = Process::command(bench.subject_cores(), "sh");
        times.push((what, time(&relay, command.args(["-c", script]), None)?));
    }

    relay.configure(&config)?;
    times.push(("restart after kill -9", relay.restart(bench, Signal::KILL).await?));
    times.push(("restart after SIGTERM", relay.restart(bench, Signal::TERM).await?));
    relay.operate(MAIN, "resume").await?;
    let start = Instant::now();
    relay.admin("POST", "/jobs", r#"{"action":"redrive"}"#).await?;
    flow.settle().await?;
    times.push(("redrive them all", start.elapsed()));
    drop(relay);
    times.push(("pull and acknowledge as many", pull(bench, count).await?));
    Ok(times)
}

async fn pull(bench: &Bench, count: usize) -> Result<Duration> {
    let (flow, relay) =
        (Flow::new(bench.bodies.clone(), None)?, Relay::start(bench, &puller::config()).await?);
    flow.store(relay.envelopes(&[MAIN]).in_arrays(100), count).await?;
    relay.indexed().await?;
    let start = Instant::now();
    tokio::select! {
        settled = flow.settle() => settled.map(|()| start.elapsed()),
        error = puller::work(&relay, &flow) => Err(error),
    }
}

/// The log of a relay that keeps up is not in the page cache.
fn uncache(relay: &Relay) -> Result<()> {
    for entry in relay.process.scratch.path().join("data").read_dir()? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "wal") {
            fadvise(File::open(path)?, 0, None, Advice::DontNeed)?;
        }
    }
    Ok(())
}

/// Runs a command in the relay's folder. It must succeed, and print `lines` if they are known.
fn time(relay: &Relay, command: &mut Command, lines: Option<usize>) -> Result<Duration> {
    let folder = relay.process.scratch.path();
    let printed = folder.join("printed");
    command.current_dir(folder).stdin(Stdio::null()).stdout(File::create(&printed)?);
    uncache(relay)?;
    let start = Instant::now();
    let (output, elapsed) = (command.output()?, start.elapsed());
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    let found = std::fs::read_to_string(printed)?.lines().count();
    ensure!(lines.is_none_or(|lines| lines == found), "{command:?} printed {found} lines");
    Ok(elapsed)
}
