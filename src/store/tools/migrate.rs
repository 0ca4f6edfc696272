//! Moves a store between a directory and PostgreSQL. The bytes are the same in both.

use std::io::{self, IoSlice};

use crate::store::{Error, Storage};

/// While a file of one of these names is there, nothing opens the store: it is not whole yet, or a
/// relay on it would deliver its backlog a second time and take messages where nobody looks.
pub(super) const UNFINISHED: &str = "migration.unfinished";
pub(super) const MOVED: &str = "store.moved";
const PIECE: usize = 1 << 20;

/// `progress` is told the bytes copied and their total. False if `target` holds a store already.
pub fn migrate(
    source: &Storage,
    target: &Storage,
    progress: impl Fn(u64, u64),
) -> Result<bool, Error> {
    let failed = Error::files("move the store");
    let (names, from, to) = (source.files()?, &*source.disk, &*target.disk);
    // Once the source is marked, the copy is whole and only the tidying is left.
    if !has(from, MOVED).map_err(&failed)? {
        super::refuse_unfinished(from)?;
        let leftovers = target.files()?;
        if !leftovers.is_empty()
            && !has(to, UNFINISHED).map_err(&failed)?
            && !has(to, MOVED).map_err(&failed)?
        {
            return Ok(false);
        }
        mark(to, UNFINISHED)
            .and_then(|()| leftovers.iter().try_for_each(|name| to.remove(name)))
            .and_then(|()| copy(&names, from, to, progress))
            .and_then(|()| mark(from, MOVED))
            .map_err(&failed)?;
    } else if target.is_empty()? {
        return super::refuse_unfinished(from).map(|()| false);
    }
    let tidy = || {
        for marker in [MOVED, UNFINISHED] {
            if has(to, marker)? {
                to.remove(marker)?;
            }
        }
        to.sync()?;
        names.iter().try_for_each(|name| from.rename(name, &format!("{name}.migrated")))?;
        from.sync()
    };
    tidy().map(|()| true).map_err(failed)
}

fn has(disk: &dyn wal::Disk, marker: &str) -> io::Result<bool> {
    Ok(disk.list()?.iter().any(|name| name == marker))
}

fn mark(disk: &dyn wal::Disk, marker: &str) -> io::Result<()> {
    disk.create(marker)?.sync()?;
    disk.sync()
}

fn copy(
    names: &[String],
    from: &dyn wal::Disk,
    to: &dyn wal::Disk,
    progress: impl Fn(u64, u64),
) -> io::Result<()> {
    let total = names.iter().map(|name| from.open(name)?.size()).sum::<io::Result<u64>>()?;
    let (mut copied, mut buffer) = (0, Vec::new());
    for name in names {
        let (original, copy) = (from.open(name)?, to.create(name)?);
        let size = original.size()?;
        for offset in (0..size).step_by(PIECE) {
            buffer.resize(PIECE.min((size - offset) as usize), 0);
            original.read_at(offset, &mut buffer)?;
            copy.write_at(offset, &mut [IoSlice::new(&buffer)])?;
            copied += buffer.len() as u64;
            progress(copied, total);
        }
        copy.sync()?;
    }
    to.sync()
}
