//! One subject, measured once: start, warm up, measure a window, stop sending, drain.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::TempDir;
use tokio::time::sleep;

use crate::bodies::Bodies;
use crate::cores::{self, Cores};
use crate::ledger::{Counts, Ledger, Timings};
use crate::load::{Load, Rate};
use crate::options::Options;
use crate::process::{Process, cpu_time};
use crate::receiver::Receiver;
use crate::relay::SECRET;
use crate::subject::Subject;

const WARM_UP: Duration = Duration::from_secs(1);
/// What is outstanding counts as lost once nothing has arrived for this long. It outlasts a timed
/// out attempt and its first retry.
const SILENCE: Duration = Duration::from_secs(20);

/// What all trials share.
pub struct Bench {
    pub options: Options,
    pub cores: Cores,
    pub bodies: Rc<Bodies>,
}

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
    pub fn prepare(options: Options) -> Result<Self> {
        let bodies = match &options.payloads {
            Some(folder) => Bodies::from_folder(folder)?,
            None => Bodies::of_size(options.body_size)?,
        };
        let cores = Cores::choose()?;
        cores::pin(cores.load)?;
        // Thousands of senders need more than the usual soft limit. Subjects inherit this one.
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
        Ok(Self { options, cores, bodies: Rc::new(bodies) })
    }

    /// A folder beside the build, since the system's temporary one may be in memory.
    pub fn scratch(&self) -> Result<TempDir> {
        const PARENT: &str = env!("CARGO_TARGET_TMPDIR");
        std::fs::create_dir_all(PARENT)?;
        Ok(TempDir::with_prefix_in("bench-", PARENT)?)
    }

    pub async fn trial(&self, subject: Subject, rate: Rate) -> Result<Trial> {
        let ledger = Rc::new(RefCell::new(Ledger::default()));
        let secret = subject.is_hookwal().then_some(SECRET);
        let mut receiver = Receiver::start(secret, self.bodies.clone(), ledger.clone())?;
        let (entrance, mut process) = subject.start(self, receiver.address).await?;
        if let Some(process) = process.as_ref().filter(|_| !self.options.only.is_empty()) {
            eprintln!("{} has pid {}", subject.name(), process.id());
        }

        let (senders, bodies) = (self.options.senders, self.bodies.clone());
        let load = Load::start(entrance, senders, rate, bodies, ledger.clone()).await?;
        let trial = tokio::select! {
            trial = self.measure(load, &ledger, process.as_ref()) => trial,
            Err(error) = receiver.failure() => Err(error),
        };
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

    async fn measure(
        &self,
        mut load: Load,
        ledger: &RefCell<Ledger>,
        process: Option<&Process>,
    ) -> Result<Trial> {
        let window = async {
            sleep(WARM_UP).await;
            ledger.borrow_mut().open_window();
            let first = Sample::take(ledger, process)?;
            sleep(self.options.window()).await;
            ledger.borrow_mut().close_window();
            anyhow::Ok((first, Sample::take(ledger, process)?))
        };
        let (first, last) = tokio::select! {
            samples = window => samples?,
            Err(error) = load.failure() => return Err(error).context("a sender failed"),
        };
        load.stop().await?;
        drain(ledger).await;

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

impl fmt::Display for Bench {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { options, cores, bodies } = self;
        let mean = bodies.lengths().sum::<usize>() / bodies.lengths().len();
        let (senders, window, rounds) = (options.senders, options.window(), options.rounds());
        writeln!(
            f,
            "Subject on core {}; load and receiver on core {}.",
            cores.subject, cores.load
        )?;
        write!(f, "Senders: {senders}. Mean body: {mean} bytes. Rounds: {rounds} of {window:?}.")?;
        if cfg!(debug_assertions) {
            write!(f, "\nThis build is not optimised, so its figures mean nothing.")?;
        }
        Ok(())
    }
}

async fn drain(ledger: &RefCell<Ledger>) {
    let outstanding = || ledger.borrow().counts.outstanding();
    let (mut left, mut moved) = (outstanding(), Instant::now());
    while left > 0 && moved.elapsed() < SILENCE {
        sleep(Duration::from_millis(10)).await;
        if outstanding() < left {
            (left, moved) = (outstanding(), Instant::now());
        }
    }
}
