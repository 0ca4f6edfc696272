//! Moves a store between a directory and PostgreSQL. The bytes are the same in both.

use std::io::{self, IoSlice};

use crate::store::{Error, Storage};

/// While a file of this name is there, the store is not whole and nothing opens it.
pub(super) const UNFINISHED: &str = "migration.unfinished";
const PIECE: usize = 1 << 20;

/// `progress` is told the bytes copied and their total. False if `target` holds a store already.
pub fn migrate(
    source: &Storage,
    target: &Storage,
    progress: impl Fn(u64, u64),
) -> Result<bool, Error> {
    super::refuse_unfinished(&*source.disk)?;
    let failed = Error::files("copy the store");
    let is_a_retry = target.disk.list().map_err(&failed)?.iter().any(|name| name == UNFINISHED);
    let leftovers = target.files()?;
    if !leftovers.is_empty() && !is_a_retry {
        return Ok(false);
    }
    let (names, from, to) = (source.files()?, &*source.disk, &*target.disk);
    let copy = || -> io::Result<()> {
        to.create(UNFINISHED)?.sync()?;
        to.sync()?;
        leftovers.iter().try_for_each(|name| to.remove(name))?;
        let total = names.iter().map(|name| from.open(name)?.size()).sum::<io::Result<u64>>()?;
        let (mut copied, mut buffer) = (0, Vec::new());
        for name in &names {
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
        to.sync()?;
        to.remove(UNFINISHED)?;
        to.sync()?;
        // Or a relay on the old store would deliver its backlog a second time.
        names.iter().try_for_each(|name| from.rename(name, &format!("{name}.migrated")))?;
        from.sync()
    };
    copy().map(|()| true).map_err(failed)
}
