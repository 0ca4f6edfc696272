//! What all scenarios share: the options, the cores, the bodies and a place for scratch folders.

use std::fmt;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use hookwal_load::host::Host;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::TempDir;

use crate::bodies::Bodies;
use crate::cores::{self, Cores};
use crate::options::Options;

pub struct Bench {
    pub options: Options,
    pub cores: Cores,
    pub bodies: Rc<Bodies>,
    host: Host,
}

impl AsRef<Host> for Bench {
    fn as_ref(&self) -> &Host {
        &self.host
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
        // Beside the build, since the system's temporary folder may be in memory.
        let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR"));
        std::fs::create_dir_all(&folder)?;
        let (binary, confined) = (options.binary.clone(), Some(vec![cores.subject]));
        let host = Host { binary, cores: confined, folder };
        Ok(Self { options, cores, bodies: Rc::new(bodies), host })
    }

    /// The same bench with other traffic, and with the load's core open to subjects too if `shared`.
    pub fn varied(&self, bodies: Rc<Bodies>, senders: u16, shared: bool) -> Self {
        let mut host = self.host.clone();
        host.cores.iter_mut().for_each(|cores| cores.extend(shared.then_some(self.cores.load)));
        let mut options = self.options.clone();
        options.senders = senders;
        Self { options, cores: self.cores, bodies, host }
    }

    /// The cores that a subject may use.
    pub fn subject_cores(&self) -> &[usize] {
        self.host.cores.as_deref().unwrap_or_default()
    }

    pub fn scratch(&self) -> Result<Rc<TempDir>> {
        self.host.scratch()
    }
}

impl fmt::Display for Bench {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { options, cores, bodies, .. } = self;
        let mean = bodies.mean_length();
        let (senders, window, rounds) = (options.senders, options.window(), options.rounds());
        writeln!(
            f,
            "Subject on core {}; load and receiver on core {}.",
            cores.subject, cores.load
        )?;
        write!(f, "Senders: {senders}. Mean body: {mean} bytes. Rounds: {rounds} of {window:?}.")?;
        if options.scale < 1.0 {
            write!(f, "\nAt a scale of {}, a target that is met proves nothing.", options.scale)?;
        }
        if cfg!(debug_assertions) {
            write!(f, "\nThis build is not optimised, so its figures mean nothing.")?;
        }
        Ok(())
    }
}
