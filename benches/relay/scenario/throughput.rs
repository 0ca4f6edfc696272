//! As fast as each subject goes.

use anyhow::Result;

use super::interleave;
use crate::bench::Bench;
use crate::load::Rate;
use crate::options::Subject;
use crate::report::{self, Series, number};
use crate::trial::Trial;

pub const LEAST_OF_NGINX: f64 = 0.65;
const MOST_MEGABYTES: f64 = 64.0;
/// Below this share of its core, something other than nginx set its pace.
const SATURATED: f64 = 0.95;

pub async fn run(bench: &Bench) -> Result<()> {
    let all = interleave(bench, Rate::Flat, async || Ok(())).await?;
    let rate = |series: &Series| series.median(|trial| trial.rate);
    let nginx = all.iter().find(|series| series.subject == Subject::Nginx);
    let of_nginx = |series: &Series| Some(rate(series)? / rate(nginx?)?);
    let cost = |trial: &Trial| Some(trial.subject_cpu? * 1e6 / trial.rate);
    report::table(
        "Throughput, accepted and delivered",
        &all,
        &[
            ("messages/s", &|s| number(rate(s), 0)),
            ("of nginx", &|s| number(of_nginx(s), 2)),
            ("CPU %", &|s| number(s.median(|t| Some(t.subject_cpu? * 100.0)), 0)),
            ("CPU µs each", &|s| number(s.median(cost), 1)),
            ("load CPU %", &|s| number(s.median(|t| t.load_cpu * 100.0), 0)),
            ("peak MB", &|s| number(peak_megabytes(s), 1)),
            ("backlog", &|s| number(s.median(|t| t.backlog as f64), 0)),
        ],
    );
    report::latencies(&all);
    report::ledger(&all)?;

    let nginx_cpu = nginx.and_then(|series| series.median(|trial| trial.subject_cpu));
    if nginx_cpu.is_some_and(|share| share < SATURATED) {
        println!("nginx did not fill its core, so the ratios to it are too kind.");
    }
    for series in all.iter().filter(|series| series.subject.is_hookwal()) {
        if let Some(ratio) = of_nginx(series) {
            let claim = format!("{ratio:.3} of nginx; the target is {LEAST_OF_NGINX:.2} or more");
            report::target(series, ratio >= LEAST_OF_NGINX, &claim);
        }
        if let Some(peak) = peak_megabytes(series) {
            let claim = format!("{peak:.1} MB at most; the target is under {MOST_MEGABYTES}");
            report::target(series, peak < MOST_MEGABYTES, &claim);
        }
    }
    Ok(())
}

/// The worst round's, since a memory limit has to hold in all of them.
fn peak_megabytes(series: &Series) -> Option<f64> {
    let peaks = series.trials.iter().filter_map(|trial| trial.peak_resident_bytes);
    peaks.max().map(|bytes| bytes as f64 / 1e6)
}
