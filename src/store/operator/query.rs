//! The `q` of an erase job is often the very text that must go, and records cannot be erased. So
//! it has a file of its own, for as long as the job is open.

use std::io::{self, ErrorKind, IoSlice};

use wal::Disk;

use super::Job;
use crate::store::{Error, State};

const SUFFIX: &str = ".query";

pub fn is_query_file(name: &str) -> bool {
    name.ends_with(SUFFIX)
}

fn name(job: &Job) -> String {
    format!("{:020}{SUFFIX}", job.number)
}

pub(super) fn write(disk: &dyn Disk, job: &Job, text: &str) -> Result<(), Error> {
    let write = || {
        let (file, checksum) = (disk.create(&name(job))?, checksum(job, text.as_bytes()));
        file.write_at(0, &mut [IoSlice::new(text.as_bytes()), IoSlice::new(&checksum)])?;
        file.sync()?;
        disk.sync()
    };
    let written = write().inspect_err(|_| drop(disk.remove(&name(job))));
    written.map_err(Error::files("store the job's `q`"))
}

/// None if it is missing or damaged: a part of the text would match more than was meant.
pub(super) fn read(disk: &dyn Disk, job: &Job) -> Result<Option<String>, Error> {
    let read = disk.open(&name(job)).and_then(|file| {
        let mut bytes = vec![0; file.size()? as usize];
        file.read_at(0, &mut bytes).map(|()| bytes)
    });
    let bytes = unless_missing(read).map_err(Error::files("read a job's `q`"))?;
    let whole = bytes.split_last_chunk().filter(|&(text, sum)| checksum(job, text) == *sum);
    Ok(whole.and_then(|(text, _)| String::from_utf8(text.into()).ok()))
}

pub(super) fn remove(disk: &dyn Disk, job: &Job) -> Result<(), Error> {
    remove_file(disk, &name(job))
}

/// Removes the files that a crash has left without an open job.
pub fn sweep(disk: &dyn Disk, state: &State) -> Result<(), Error> {
    let open: Vec<_> = Job::all(state).iter().filter(|job| !job.is_over()).map(name).collect();
    let names = disk.list().map_err(Error::files("list the store"))?;
    let mut left = names.iter().filter(|name| is_query_file(name) && !open.contains(name));
    left.try_for_each(|name| remove_file(disk, name))
}

fn remove_file(disk: &dyn Disk, name: &str) -> Result<(), Error> {
    let removed = unless_missing(disk.remove(name).and_then(|()| disk.sync()));
    removed.map_err(Error::files("remove a job's `q`"))
}

fn checksum(job: &Job, text: &[u8]) -> [u8; 4] {
    crc32fast::hash(&[name(job).as_bytes(), text].concat()).to_le_bytes()
}

fn unless_missing<T: Default>(result: io::Result<T>) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(T::default()),
        result => result,
    }
}
