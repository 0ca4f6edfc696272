//! Which core runs what.

use anyhow::{Result, bail};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

#[derive(Clone, Copy)]
pub struct Cores {
    pub subject: usize,
    pub load: usize,
}

impl Cores {
    /// The first two cores that this process may use; `taskset` around the benchmark picks others.
    pub fn choose() -> Result<Self> {
        let allowed = sched_getaffinity(None)?;
        let mut cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
        let (Some(subject), Some(load)) = (cores.next(), cores.next()) else {
            bail!("the benchmark needs two cores: one for the subject and one for the load");
        };
        Ok(Self { subject, load })
    }
}

/// Pins the calling thread, and those that it starts later.
pub fn pin(core: usize) -> Result<()> {
    let mut set = CpuSet::new();
    set.set(core);
    Ok(sched_setaffinity(None, &set)?)
}
