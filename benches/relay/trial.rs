//! One subject, measured once: start, warm up, measure a window, stop sending, drain.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

use crate::bench::Bench;
use crate::flow::Flow;
use crate::ledger::{Counts, Ledger, Timings};
use crate::load::{Entrance, Load, Rate};
use crate::options::Subject;
use crate::process::{Process, cpu_time};
use crate::relay::SECRET;

const WARM_UP: Duration = Duration::from_secs(1);

pub struct Trial {
    /// Messages accepted and delivered a second, within the window.
    pub rate: f64,
    /// The share of a core that the subject used, if it has a process.
    pub subject_cpu: Option<f64>,
    /// The same for the load and the receiver together. Near 1, they are what was measured.
    pub load_cpu: f64,
    pub peak_resident_bytes: Option<u64>,
    /// Accepted but not yet delivered when the window closed.
    pub backlog: u64,
    pub timings: Timings,
    /// From the warm-up to the end of the drain.
    pub counts: Counts,
}

struct Sample {
    at: Instant,
    counts: Counts,
    subject_cpu: Option<Duration>,
    load_cpu: Duration,
}

impl Sample {
    fn take(ledger: &RefCell<Ledger>, process: Option<&Process>) -> Result<Self> {
        Ok(Self {
            at: Instant::now(),
            counts: ledger.borrow().counts,
            subject_cpu: process.map(|process| cpu_time(process.id())).transpose()?,
            load_cpu: cpu_time(std::process::id())?,
        })
    }
}

impl Bench {
    pub async fn trial(&self, subject: Subject, rate: Rate) -> Result<Trial> {
        let flow = Flow::new(self.bodies.clone(), subject.is_hookwal().then_some(SECRET))?;
        let (entrance, mut process) = subject.start(self, flow.address).await?;
        if let Some(process) = process.as_ref().filter(|_| !self.options.only.is_empty()) {
            eprintln!("{} has pid {}", subject.name(), process.id());
        }

        let load = flow.load(entrance, self.options.senders, rate).await?;
        let trial = self.measure(&flow, load, process.as_ref(), self.options.window()).await;
        match &mut process {
            Some(process) => {
                process.ensure_running()?;
                trial.map_err(|error| match process.stderr().trim() {
                    "" => error,
                    stderr => error.context(format!("it wrote:\n{stderr}")),
                })
            }
            None => trial,
        }
    }

    /// Messages a second through `entrance` at full speed. Fails if any is lost or altered.
    pub async fn rate(&self, flow: &Flow, entrance: Entrance, window: Duration) -> Result<f64> {
        let load = flow.load(entrance, self.options.senders, Rate::Flat).await?;
        let trial = self.measure(flow, load, None, window).await?;
        flow.settle().await?;
        Ok(trial.rate)
    }

    pub async fn measure(
        &self,
        flow: &Flow,
        mut load: Load,
        process: Option<&Process>,
        window: Duration,
    ) -> Result<Trial> {
        let ledger = &*flow.ledger;
        let window = async {
            sleep(WARM_UP).await;
            ledger.borrow_mut().open_window();
            let first = Sample::take(ledger, process)?;
            sleep(window).await;
            ledger.borrow_mut().close_window();
            anyhow::Ok((first, Sample::take(ledger, process)?))
        };
        let (first, last) = tokio::select! {
            samples = window => samples?,
            Err(error) = load.failure() => return Err(error).context("a sender failed"),
        };
        load.stop().await?;
        flow.drain().await?;

        let Ledger { counts, timings, .. } = &*ledger.borrow();
        let accepted = last.counts.accepted - first.counts.accepted;
        ensure!(accepted > 0, "nothing was accepted in the window; {} refused", counts.refused);
        // The lesser of the two, so that neither building a backlog nor clearing one earns credit.
        let passed = accepted.min(last.counts.delivered - first.counts.delivered);
        let elapsed = last.at - first.at;
        let share = |(first, last): (Duration, Duration)| (last - first).div_duration_f64(elapsed);
        Ok(Trial {
            rate: passed as f64 / elapsed.as_secs_f64(),
            subject_cpu: first.subject_cpu.zip(last.subject_cpu).map(share),
            load_cpu: share((first.load_cpu, last.load_cpu)),
            peak_resident_bytes: process.map(Process::peak_resident_bytes).transpose()?,
            backlog: last.counts.outstanding(),
            timings: timings.clone(),
            counts: *counts,
        })
    }
}
