//! Moves a store between a directory and PostgreSQL. The bytes are the same in both.

use std::io;

use anyhow::Result;
use indicatif::ProgressBar;

use super::copy::copy_all;
use crate::store::Storage;

/// While a file of one of these names is there, nothing opens the store: it is not whole yet, or a
/// relay on it would deliver its backlog a second time and take messages where nobody looks.
pub(super) const UNFINISHED: &str = "migration.unfinished";
pub(super) const MOVED: &str = "store.moved";

/// False if `target` holds a store already.
pub fn migrate(source: &Storage, target: &Storage, progress: &ProgressBar) -> Result<bool> {
    let (names, from, to) = (source.files()?, &*source.disk, &*target.disk);
    // Once the source is marked, the copy is whole and only the tidying is left.
    if !has(from, MOVED)? {
        super::refuse_unfinished(from)?;
        let leftovers = target.files()?;
        if !leftovers.is_empty() && !has(to, UNFINISHED)? && !has(to, MOVED)? {
            return Ok(false);
        }
        mark(to, UNFINISHED)?;
        leftovers.iter().try_for_each(|name| to.remove(name))?;
        copy_all(from, &names, to, progress)?;
        to.sync()?;
        mark(from, MOVED)?;
    } else if target.is_empty()? {
        return Ok(super::refuse_unfinished(from).map(|()| false)?);
    }
    for marker in [MOVED, UNFINISHED] {
        if has(to, marker)? {
            to.remove(marker)?;
        }
    }
    to.sync()?;
    names.iter().try_for_each(|name| from.rename(name, &format!("{name}.migrated")))?;
    from.sync()?;
    Ok(true)
}

fn has(disk: &dyn wal::Disk, marker: &str) -> io::Result<bool> {
    Ok(disk.list()?.iter().any(|name| name == marker))
}

fn mark(disk: &dyn wal::Disk, marker: &str) -> io::Result<()> {
    disk.create(marker)?.sync()?;
    disk.sync()
}
