//! Hookwal, nginx and BullMQ take turns on each kind of traffic.

mod courses;
mod runner;

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use self::courses::{Body, COURSES, Course};
use self::runner::Runner;
use crate::bench::Bench;
use crate::bodies::Bodies;
use crate::report::{median, verdict};
use crate::tls::{Sides, Tls};

/// Node compiles its hot code only after a while.
const BULLMQ_WARM_UP: Duration = Duration::from_secs(3);
/// The share of a core below which a subject was waiting.
const BUSY: f64 = 0.9;
const NAMES: [&str; 3] = ["Hookwal", "nginx", "BullMQ"];

struct Score {
    /// One for each round.
    rates: Vec<f64>,
    cpu_micros_each: f64,
    peak_megabytes: u64,
}

pub async fn run(bench: &Bench) -> Result<()> {
    let (options, tls) = (&bench.options, Tls::generate(bench)?);
    println!(
        "\nRace: spells of {:?}; for each subject, a second, CPU µs each and MB",
        options.spell()
    );
    print!("{:22}", "");
    NAMES.iter().for_each(|name| print!("{name:>23}{:7}", ""));
    println!();
    let mut verdicts = Vec::new();
    for course in COURSES.iter().filter(|course| options.wants(course.name)) {
        let name = course.name;
        let bodies = match (course.body, &options.payloads) {
            (Body::Bytes(size), _) => Rc::new(Bodies::of_size(size)?),
            (Body::Real, Some(_)) => bench.bodies.clone(),
            (Body::Real, None) => {
                println!("{name:22}  needs --payloads, with GitHub's bodies");
                continue;
            }
        };
        let bench = bench.varied(bodies, course.senders, course.two_cores);
        let scores = race(&bench, course, &tls).await;
        let scores = scores.with_context(|| format!("cannot measure {name}"))?;

        print!("{name:22}");
        let targets = [None, course.least_of_nginx, course.least_of_bullmq];
        for ((score, subject), least) in scores.iter().zip(NAMES).zip(targets) {
            let Score { rates, cpu_micros_each, peak_megabytes } = score;
            let rate = median(rates.iter().copied()).unwrap_or_default();
            // Within each round, so that the machine's drift cancels.
            let ratios = scores[0].rates.iter().zip(rates).map(|(ours, theirs)| ours / theirs);
            let ratio = median(ratios).unwrap_or_default();
            let shown = if subject == NAMES[0] { String::new() } else { format!("×{ratio:.2}") };
            // A ratio to a subject that waited says more of the load, the disk or the receiver.
            let waited = if rate * cpu_micros_each < BUSY * 1e6 { "*" } else { " " };
            print!("{rate:9.0}{waited}{cpu_micros_each:8.1}{peak_megabytes:5}{shown:>7}");
            verdicts.extend(least.map(|least| {
                let claim =
                    format!("{name}: {ratio:.3} times {subject}; the target is {least} or more");
                (ratio >= least, claim)
            }));
        }
        println!();
    }
    println!("* It left over a tenth of a core idle.\n");
    verdicts.iter().for_each(|(met, claim)| verdict(*met, claim));
    Ok(())
}

/// In the order of `NAMES`.
async fn race(bench: &Bench, course: &Course, tls: &Tls) -> Result<Vec<Score>> {
    let tls =
        Sides { inbound: course.tls_in.then_some(tls), outbound: course.tls_out.then_some(tls) };
    let mut runners = vec![Runner::hookwal(bench, course, tls).await?];
    // A profiler wants Hookwal alone.
    if bench.options.only.is_empty() {
        runners.push(Runner::nginx(bench, course, tls).await?);
        if course.suits_bullmq() {
            let (bullmq, start) = (Runner::bullmq(bench, course).await?, Instant::now());
            while start.elapsed() < BULLMQ_WARM_UP {
                bullmq.spell().await?;
            }
            runners.push(bullmq);
        }
    }
    let mut laps = Vec::new();
    for runner in &runners {
        // The first spell opens connections and raises concurrency, and does not count.
        runner.spell().await?;
        laps.push((runner.effort()?, Vec::new()));
    }
    for _ in 0..bench.options.rounds() {
        for (runner, (_, rates)) in runners.iter().zip(&mut laps) {
            rates.push(runner.spell().await?);
        }
    }
    let scores = runners.iter().zip(laps).map(|(runner, (before, rates))| {
        let after = runner.effort()?;
        Ok(Score {
            rates,
            cpu_micros_each: (after.0 - before.0).as_secs_f64() * 1e6 / (after.1 - before.1) as f64,
            peak_megabytes: runner.peak_resident_bytes()? / 1_000_000,
        })
    });
    scores.collect()
}
