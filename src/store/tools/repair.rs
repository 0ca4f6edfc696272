//! Replaces a damaged store with a rebuilt one. The original files are only ever moved.
//!
//! The folders that exist say how far it got, so a second run finishes what the first began.

use std::fs::{self, DirBuilder, File};
use std::io::{self, IoSlice};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use wal::Disk;

use super::rebuild::rebuild;
use super::source::Source;
use super::verify::verify;
use crate::store::storage::is_store_file;
use crate::store::{Settings, history, keys};

/// The new store, until all originals are out of its way.
const DRAFT: &str = "repair.tmp";
const READY: &str = "repair.ready";
/// Exists from when the new store is whole until it is in place.
pub(super) const ORIGINALS: &str = "repair.unfinished";
const REPORT: &str = "report.txt";

/// Gives the report and the folder of the originals, or `None` if there was no damage.
pub fn repair(
    directory: &Path,
    settings: Settings,
    progress: ProgressBar,
) -> Result<Option<(String, PathBuf)>> {
    // Locking would make a directory that is not there.
    wal::Directory::observe(directory)?;
    let disk = Arc::new(wal::Directory::lock(directory)?);
    if !directory.join(ORIGINALS).exists() {
        let verdict = verify(&Source::observe(directory, progress.clone())?, settings)?;
        if verdict.is_sound() {
            return Ok(None);
        }
        let (source, path) = (Source::new(disk.clone(), progress)?, directory.join(DRAFT));
        draft(&source, &path, verdict.file_faults, settings)
            // Only to give the space back: the next run replaces a draft that is left.
            .inspect_err(|_| drop(fs::remove_dir_all(&path)))
            .context("cannot repair, and nothing was changed")?;
    }
    let originals = swap(directory).context("cannot finish the repair; run it again")?;
    Ok(Some((fs::read_to_string(originals.join(REPORT))?, originals)))
}

fn draft(source: &Source, path: &Path, faults: Vec<String>, settings: Settings) -> Result<()> {
    if path.exists() {
        fs::remove_dir_all(path)?;
    }
    let disk = Arc::new(wal::Directory::lock(path)?);
    let losses = rebuild(source, disk.clone(), settings)?;
    let verdict = verify(&Source::frozen(disk.clone(), source.progress.clone())?, settings)?;
    ensure!(verdict.is_sound(), "the new store is not sound:\n{verdict}");
    let mut lines = [faults, losses].concat();
    let totals = verdict.start?;
    lines.push(format!("kept pending: {}, dead letters: {}\n", totals.open(), totals.dead_letters));
    let report = disk.create(REPORT)?;
    report.write_at(0, &mut [IoSlice::new(lines.join("\n").as_bytes())])?;
    report.sync()?;
    Ok(disk.sync()?)
}

fn swap(directory: &Path) -> io::Result<PathBuf> {
    let [draft, ready, originals] = [DRAFT, READY, ORIGINALS].map(|name| directory.join(name));
    DirBuilder::new().recursive(true).mode(0o700).create(&originals)?;
    sync(directory)?;
    if draft.exists() {
        // The index goes too, as it points into the old log.
        move_files(directory, &originals, |name| {
            is_store_file(name) || keys::is_key_file(name) || name.starts_with(history::FILE)
        })?;
        fs::rename(&draft, &ready)?;
        sync(directory)?;
    }
    if ready.exists() {
        move_files(&ready, &originals, |name| name == REPORT)?;
        move_files(&ready, directory, is_store_file)?;
        fs::remove_dir_all(&ready)?;
        sync(directory)?;
    }
    let mut names = (1u64..).map(|count| directory.join(format!("before-repair-{count}")));
    let kept = names.find(|path| !path.exists()).expect("there are more numbers than folders");
    fs::rename(&originals, &kept)?;
    sync(directory)?;
    Ok(kept)
}

fn move_files(from: &Path, to: &Path, wanted: impl Fn(&str) -> bool) -> io::Result<()> {
    for entry in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
        if entry.file_name().to_str().is_some_and(&wanted) {
            fs::rename(entry.path(), to.join(entry.file_name()))?;
        }
    }
    sync(to)?;
    sync(from)
}

fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}
