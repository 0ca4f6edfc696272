//! Medians, tables and verdicts.

use anyhow::{Result, ensure};

use crate::ledger::Counts;
use crate::options::Subject;
use crate::process::Process;
use crate::trial::Trial;

/// One subject's trials, one for each round.
pub struct Series {
    pub subject: Subject,
    pub trials: Vec<Trial>,
}

impl Series {
    /// `None` if the subject has no such figure.
    pub fn median<F: Into<Option<f64>>>(&self, figure: impl Fn(&Trial) -> F) -> Option<f64> {
        median(self.trials.iter().filter_map(|trial| figure(trial).into()))
    }

    fn total(&self, count: impl Fn(&Counts) -> u64) -> u64 {
        self.trials.iter().map(|trial| count(&trial.counts)).sum()
    }
}

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    Some(values[last / 2].midpoint(values[last.div_ceil(2)]))
}

pub fn number(value: Option<f64>, decimals: usize) -> String {
    value.map_or_else(|| "-".to_owned(), |value| format!("{value:.decimals$}"))
}

/// A heading, and how to fill the cell under it for one subject.
pub type Column<'a> = (&'a str, &'a dyn Fn(&Series) -> String);

pub fn table(title: &str, all: &[Series], columns: &[Column]) {
    let mut lines = vec![format!("{:10}", "")];
    lines.extend(all.iter().map(|series| format!("{:10}", series.subject.name())));
    for (heading, cell) in columns {
        let mut cells = vec![heading.to_string()];
        cells.extend(all.iter().map(cell));
        let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or_default();
        for (line, cell) in lines.iter_mut().zip(cells) {
            line.push_str(&format!("  {cell:>width$}"));
        }
    }
    println!("\n{title}\n{}", lines.join("\n"));
}

pub fn latencies(all: &[Series]) {
    let answer = |s: &Series, at| number(s.median(|t| t.timings.answer.millis_at(at)), 2);
    let receiver = |s: &Series, at| number(s.median(|t| t.timings.receiver.millis_at(at)), 2);
    table(
        "Milliseconds from the send",
        all,
        &[
            ("answer p50", &|s| answer(s, 50.0)),
            ("answer p99", &|s| answer(s, 99.0)),
            ("receiver p50", &|s| receiver(s, 50.0)),
            ("receiver p99", &|s| receiver(s, 99.0)),
        ],
    );
}

/// Prints the totals, and fails if a subject broke a promise.
pub fn ledger(all: &[Series]) -> Result<()> {
    let unsigned = |s: &Series| s.subject.is_hookwal().then(|| s.total(|c| c.unsigned) as f64);
    table(
        "Ledger of all rounds",
        all,
        &[
            ("accepted", &|s| s.total(|c| c.accepted).to_string()),
            ("delivered", &|s| s.total(|c| c.delivered).to_string()),
            ("refused", &|s| s.total(|c| c.refused).to_string()),
            ("lost", &|s| s.total(Counts::outstanding).to_string()),
            ("repeated", &|s| s.total(|c| c.repeated).to_string()),
            ("altered", &|s| s.total(|c| c.altered).to_string()),
            ("unsigned", &|s| number(unsigned(s), 0)),
        ],
    );
    println!();
    for series in all {
        let wrong = series.total(|c| c.outstanding() + c.altered + c.unsigned);
        ensure!(wrong == 0, "{}: messages were lost, altered or unsigned", series.subject.name());
    }
    Ok(())
}

pub fn target(series: &Series, met: bool, claim: &str) {
    verdict(met, &format!("{}: {claim}", series.subject.name()));
}

pub fn verdict(met: bool, claim: &str) {
    println!("{:6}  {claim}", if met { "met" } else { "MISSED" });
}

/// Judges the most memory that the process has held so far.
pub fn memory(what: &str, process: &Process, most_megabytes: f64) -> Result<()> {
    let peak = process.peak_resident_bytes()? as f64 / 1e6;
    let claim = format!("{what}: {peak:.1} MB at most; the target is under {most_megabytes:.0}");
    verdict(peak < most_megabytes, &claim);
    Ok(())
}
