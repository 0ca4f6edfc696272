//! Copies a store, whether or not its relay runs.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use wal::Disk;

use super::copy::{copy_all, copy_file};
use super::source::Source;
use super::verify::{Verdict, verify};
use crate::store::Settings;

pub(super) const MARKER: &str = "backup.unfinished";

/// Copies the store and those of the files `beside` it that exist, and checks the copy.
pub fn backup(source: Source, beside: &[&str], to: &Path, settings: Settings) -> Result<Verdict> {
    let is_empty = match fs::read_dir(to) {
        Err(error) if error.kind() == ErrorKind::NotFound => true,
        entries => entries.with_context(|| format!("cannot use {}", to.display()))?.count() == 0,
    };
    ensure!(is_empty, "{} is not empty; name a new or empty folder", to.display());
    let copy = Arc::new(wal::Directory::lock(to)?);
    let failed = || format!("cannot write to {}", to.display());
    copy.create(MARKER).and_then(|_| copy.sync()).with_context(failed)?;
    fs::set_permissions(to, Permissions::from_mode(0o700)).with_context(failed)?;

    copy_all(&*source.disk, &source.disk.list()?, &*copy, &source.progress)?;
    let Source { disk: frozen, log, progress, .. } = source;
    let directory = wal::Directory::observe(frozen.path())?;
    // This frees the space of the files that clean-up has deleted meanwhile.
    drop((frozen, log));
    for name in beside.iter().filter(|name| directory.path().join(name).exists()) {
        copy_file(&directory, name, &*copy, &progress)?;
    }

    let verdict = verify(&Source::frozen(copy.clone(), progress)?, settings)?;
    if let Err(refusal) = verdict.start {
        return Err(refusal).context("the store is damaged, so its copy is no backup");
    }
    copy.sync()
        .and_then(|()| copy.remove(MARKER))
        .and_then(|()| copy.sync())
        .with_context(failed)?;
    Ok(verdict)
}
