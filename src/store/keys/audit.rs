//! Checks a whole key file.

use std::io;

pub use super::format::parse_name as span;
use super::run::Run;

pub fn is_sound(disk: &dyn wal::Disk, name: &str) -> io::Result<bool> {
    let Some(run) = Run::open(disk, name)? else { return Ok(false) };
    run.read_filter()?;
    let mut page = 0;
    while page < run.header.pages {
        for entry in run.read_entries(&mut page)? {
            run.original(&entry)?;
        }
    }
    Ok(!run.has_shown_damage())
}
