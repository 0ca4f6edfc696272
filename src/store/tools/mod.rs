//! What an operator does to a data directory from outside the relay.

mod backup;
mod copy;
mod dump;
#[cfg(test)]
mod fuzz;
mod migrate;
mod rebuild;
mod repair;
mod salvage;
mod source;
mod verify;

pub use backup::backup;
pub use dump::dump;
pub use migrate::migrate;
pub use repair::repair;
pub use source::Source;
pub use verify::verify;

use super::Error;

/// While one of these names is in a directory, the rest of it is not a whole store.
const UNFINISHED: [(&str, &str); 4] = [
    (migrate::UNFINISHED, "has half of a store that was being moved; run `hookwal migrate` again"),
    (
        migrate::MOVED,
        "has a store that `hookwal migrate` has moved away; set or remove storage.postgres to follow it",
    ),
    (backup::MARKER, "is a backup that was interrupted; delete it and make another"),
    (repair::ORIGINALS, "is in the middle of a repair; run `hookwal wal repair` again"),
];

pub(super) fn refuse_unfinished(disk: &dyn wal::Disk) -> Result<(), Error> {
    let names = disk.list().map_err(Error::files("list the data directory"))?;
    match UNFINISHED.iter().find(|(marker, _)| names.iter().any(|name| name == marker)) {
        Some((_, advice)) => Err(Error::Unfinished { path: disk.path().into(), advice }),
        None => Ok(()),
    }
}

fn begin(bar: &indicatif::ProgressBar, work: &'static str, bytes: u64) {
    bar.reset();
    bar.set_length(bytes);
    bar.set_message(work);
}
