//! A disk in memory that fails on request, the same way each time for one seed.
//!
//! Every call of [`Disk`] or [`File`] is one step. Plan a crash with [`SimDisk::crash_after`], run
//! until calls fail, then choose its kind: [`SimDisk::lose_power`] or [`SimDisk::restart_process`].

mod cache;
mod machine;

use std::io::{self, ErrorKind, IoSlice};
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use crate::{Disk, File};
use cache::CachedFile;
use machine::{Inode, Machine, NameChange};

/// Clones share one disk.
#[derive(Clone)]
pub struct SimDisk(Arc<Mutex<Machine>>);

impl SimDisk {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(Machine::new(seed))))
    }

    /// The steps taken so far.
    pub fn steps(&self) -> u64 {
        self.0.lock().steps
    }

    /// Lets this many more steps succeed. All later ones fail, until a restart.
    pub fn crash_after(&self, steps: u64) {
        let mut machine = self.0.lock();
        machine.crash_at = Some(machine.steps.saturating_add(steps));
    }

    pub fn has_crashed(&self) -> bool {
        self.0.lock().has_crashed()
    }

    /// Restarts with any subset of the unsynced sectors, sizes and directory changes.
    pub fn lose_power(&self) {
        self.0.lock().lose_power();
    }

    /// Restarts with the page cache kept: what was unsynced is still visible, and still at risk.
    pub fn restart_process(&self) {
        self.0.lock().restart();
    }

    /// Lets this many more syncs succeed, then fails one. Its pages stay visible but are not
    /// written by a later sync.
    pub fn fail_sync_after(&self, syncs: u64) {
        self.0.lock().syncs_before_failure = Some(syncs);
    }

    /// Makes syncs report success and do nothing, to show that a test notices.
    pub fn ignore_syncs(&self, ignore: bool) {
        self.0.lock().ignores_syncs = ignore;
    }

    /// Makes opening or creating a file fail with `EMFILE`.
    pub fn exhaust_descriptors(&self, exhausted: bool) {
        self.0.lock().out_of_descriptors = exhausted;
    }

    /// Limits the bytes of all files together. A write past it is cut short and fails.
    pub fn set_capacity(&self, bytes: u64) {
        self.0.lock().capacity = bytes;
    }

    /// The bytes of all files together.
    pub fn used(&self) -> u64 {
        self.0.lock().used()
    }

    /// Reads a file from outside the simulation: no step, no fault.
    pub fn contents(&self, name: &str) -> Option<Vec<u8>> {
        let machine = self.0.lock();
        Some(machine.files[machine.names.get(name)?].bytes.clone())
    }

    /// Plants a file from outside the simulation, and makes it and the directory durable.
    pub fn set_contents(&self, name: &str, bytes: Vec<u8>) {
        let mut machine = self.0.lock();
        let file = CachedFile::durable(bytes);
        match machine.inode(name) {
            Ok(inode) => *machine.file(inode) = file,
            Err(_) => drop(machine.add_file(name, file)),
        }
        machine.sync_names();
    }

    fn step(&self) -> io::Result<MutexGuard<'_, Machine>> {
        let mut machine = self.0.lock();
        machine.step()?;
        Ok(machine)
    }

    fn move_name(&self, from: &str, to: Option<&str>) -> io::Result<()> {
        let mut machine = self.step()?;
        let inode = machine.inode(from)?;
        machine.change_name(NameChange { inode, from: Some(from.into()), to: to.map(Into::into) });
        Ok(())
    }
}

impl Disk for SimDisk {
    fn path(&self) -> &Path {
        Path::new("sim")
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.step()?.names.keys().cloned().collect())
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        let mut machine = self.0.lock();
        machine.take_descriptor()?;
        let inode = machine.inode(name).unwrap_or_else(|_| machine.add_file(name, <_>::default()));
        machine.file(inode).resize(0);
        Ok(Box::new(SimFile { disk: self.clone(), inode, life: machine.life }))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        let mut machine = self.0.lock();
        machine.take_descriptor()?;
        Ok(Box::new(SimFile {
            disk: self.clone(),
            inode: machine.inode(name)?,
            life: machine.life,
        }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.move_name(from, Some(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.move_name(name, None)
    }

    fn sync(&self) -> io::Result<()> {
        let mut machine = self.step()?;
        machine.sync_outcome()?;
        if !machine.ignores_syncs {
            machine.sync_names();
        }
        Ok(())
    }

    fn free_space(&self) -> io::Result<u64> {
        Ok(self.step()?.free_space())
    }
}

struct SimFile {
    disk: SimDisk,
    inode: Inode,
    life: u64,
}

impl SimFile {
    fn alive(&self) -> io::Result<MutexGuard<'_, Machine>> {
        let machine = self.disk.0.lock();
        let alive = machine.life == self.life && !machine.has_crashed();
        if alive { Ok(machine) } else { Err(machine::crashed()) }
    }

    fn step(&self) -> io::Result<MutexGuard<'_, Machine>> {
        let mut machine = self.alive()?;
        machine.step()?;
        Ok(machine)
    }
}

impl File for SimFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.step()?.file(self.inode).bytes.len() as u64)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let mut machine = self.step()?;
        let range = offset as usize..offset as usize + buffer.len();
        let bytes = machine.file(self.inode).bytes.get(range).ok_or(ErrorKind::UnexpectedEof)?;
        buffer.copy_from_slice(bytes);
        Ok(())
    }

    fn write_at(&self, offset: u64, parts: &mut [IoSlice<'_>]) -> io::Result<()> {
        const PAGE: u64 = 4096;
        let mut machine = self.alive()?;
        let bytes = parts.iter().map(|part| &**part).collect::<Vec<_>>().concat();
        let wanted = offset + bytes.len() as u64;
        let stepped = machine.step();
        // A process that is killed in a write stops between two pages.
        let reached =
            if stepped.is_ok() { wanted } else { machine.rng.u64(offset..=wanted) / PAGE * PAGE };
        let room = machine.free_space().saturating_add(machine.file(self.inode).bytes.len() as u64);
        let end = reached.min(room);
        if end > offset {
            machine.file(self.inode).write(offset as usize, &bytes[..(end - offset) as usize]);
        }
        stepped?;
        if end < wanted { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        let mut machine = self.step()?;
        let mut rng = machine.rng.fork();
        machine.file(self.inode).truncate(size as usize, &mut rng);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut machine = self.step()?;
        let outcome = machine.sync_outcome();
        let mut rng = machine.rng.fork();
        match outcome {
            Ok(()) if machine.ignores_syncs => {}
            Ok(()) => machine.file(self.inode).sync(),
            Err(_) => machine.file(self.inode).sync_partly(&mut rng),
        }
        outcome
    }
}
