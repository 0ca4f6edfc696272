//! Copies files from one disk to another.

use std::io::{self, IoSlice};

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use wal::Disk;

const PIECE: u64 = 1 << 20;

/// Makes the files all of the bar's work.
pub fn copy_all(from: &dyn Disk, names: &[String], to: &dyn Disk, bar: &ProgressBar) -> Result<()> {
    let sizes = names.iter().map(|name| from.open(name)?.size());
    super::begin(bar, "copying", sizes.sum::<io::Result<u64>>()?);
    names.iter().try_for_each(|name| copy_file(from, name, to, bar))
}

/// Syncs the copy, but not its name.
pub fn copy_file(from: &dyn Disk, name: &str, to: &dyn Disk, bar: &ProgressBar) -> Result<()> {
    let copy = || -> io::Result<()> {
        let (original, copy) = (from.open(name)?, to.create(name)?);
        let (size, mut buffer) = (original.size()?, Vec::new());
        for offset in (0..size).step_by(PIECE as usize) {
            buffer.resize(PIECE.min(size - offset) as usize, 0);
            original.read_at(offset, &mut buffer)?;
            copy.write_at(offset, &mut [IoSlice::new(&buffer)])?;
            bar.inc(buffer.len() as u64);
        }
        copy.sync()
    };
    copy().with_context(|| format!("cannot copy {name} to {}", to.path().display()))
}
