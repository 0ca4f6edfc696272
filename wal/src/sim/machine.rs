//! The simulated directory, and the faults that are planned for it.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};

use fastrand::Rng;
use rustix::io::Errno;

use super::cache::CachedFile;

pub(super) type Inode = u64;
type Names = BTreeMap<String, Inode>;

/// A change of the directory that a crash keeps or forgets as a whole.
pub(super) struct NameChange {
    pub inode: Inode,
    pub from: Option<String>,
    pub to: Option<String>,
}

impl NameChange {
    fn apply(&self, names: &mut Names) {
        if let Some(from) = &self.from
            && names.get(from) == Some(&self.inode)
        {
            names.remove(from);
        }
        if let Some(to) = &self.to {
            names.insert(to.clone(), self.inode);
        }
    }
}

pub(super) struct Machine {
    pub rng: Rng,
    pub files: BTreeMap<Inode, CachedFile>,
    pub names: Names,
    durable_names: Names,
    unsynced_names: Vec<NameChange>,
    /// Counts restarts, so that the files of a dead process stay dead.
    pub life: u64,
    pub steps: u64,
    pub crash_at: Option<u64>,
    pub syncs_before_failure: Option<u64>,
    pub ignores_syncs: bool,
    pub out_of_descriptors: bool,
    pub capacity: u64,
}

impl Machine {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            files: BTreeMap::new(),
            names: Names::new(),
            durable_names: Names::new(),
            unsynced_names: Vec::new(),
            life: 0,
            steps: 0,
            crash_at: None,
            syncs_before_failure: None,
            ignores_syncs: false,
            out_of_descriptors: false,
            capacity: u64::MAX,
        }
    }

    pub fn has_crashed(&self) -> bool {
        self.crash_at.is_some_and(|step| self.steps > step)
    }

    pub fn step(&mut self) -> io::Result<()> {
        self.steps += 1;
        if self.has_crashed() { Err(crashed()) } else { Ok(()) }
    }

    pub fn take_descriptor(&mut self) -> io::Result<()> {
        self.step()?;
        if self.out_of_descriptors { Err(Errno::MFILE.into()) } else { Ok(()) }
    }

    pub fn sync_outcome(&mut self) -> io::Result<()> {
        let fails = self.syncs_before_failure == Some(0);
        self.syncs_before_failure = self.syncs_before_failure.and_then(|left| left.checked_sub(1));
        if fails { Err(Errno::IO.into()) } else { Ok(()) }
    }

    pub fn inode(&self, name: &str) -> io::Result<Inode> {
        self.names.get(name).copied().ok_or_else(|| ErrorKind::NotFound.into())
    }

    pub fn file(&mut self, inode: Inode) -> &mut CachedFile {
        self.files.get_mut(&inode).expect("files last until a restart")
    }

    pub fn add_file(&mut self, name: &str, file: CachedFile) -> Inode {
        let inode = self.files.last_key_value().map_or(0, |(inode, _)| inode + 1);
        self.files.insert(inode, file);
        self.change_name(NameChange { inode, from: None, to: Some(name.into()) });
        inode
    }

    pub fn change_name(&mut self, change: NameChange) {
        change.apply(&mut self.names);
        self.unsynced_names.push(change);
    }

    pub fn sync_names(&mut self) {
        self.unsynced_names.clear();
        self.durable_names.clone_from(&self.names);
    }

    pub fn used(&self) -> u64 {
        self.names.values().map(|inode| self.files[inode].bytes.len() as u64).sum()
    }

    pub fn free_space(&self) -> u64 {
        self.capacity.saturating_sub(self.used())
    }

    pub fn restart(&mut self) {
        self.life += 1;
        self.crash_at = None;
    }

    pub fn lose_power(&mut self) {
        for change in std::mem::take(&mut self.unsynced_names) {
            if self.rng.bool() {
                change.apply(&mut self.durable_names);
            }
        }
        self.names.clone_from(&self.durable_names);
        self.files.retain(|inode, _| self.names.values().any(|named| named == inode));
        for file in self.files.values_mut() {
            file.lose_power(&mut self.rng);
        }
        self.restart();
    }
}

pub(super) fn crashed() -> io::Error {
    io::Error::other("the simulated machine has crashed")
}
