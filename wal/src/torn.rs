//! The remains of a write that a crash interrupted.

use std::fmt;
use std::path::PathBuf;

use crate::disk::{Handle, list_names};
use crate::reader::Reader;
use crate::{Disk, Error, Result};

/// Bytes that recovery cut from the end of the log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TornTail {
    pub file: PathBuf,
    pub offset: u32,
    pub len: u64,
    /// Where they were set aside, unless the disk was too full for it.
    pub copy: Option<PathBuf>,
}

impl TornTail {
    /// Copies what lies past the reader's position to a file of its own.
    pub(crate) fn set_aside(disk: &dyn Disk, reader: &Reader) -> Result<Self> {
        let (file, offset) = (&reader.file, reader.position);
        let taken = list_names(disk)?;
        let name = (1u64..)
            .map(|count| format!("{:010}-{offset}-{count}.torn", reader.header.number))
            .find(|name| !taken.contains(name))
            .expect("a directory has fewer names than there are numbers");
        let fill = |copy: &Handle| file.copy(offset.into(), reader.limit, copy, 0);
        let copy = match Handle::publish(disk, &name, fill) {
            Ok(copy) => Some(copy.path.clone()),
            Err(Error::Full) => None,
            Err(error) => return Err(error),
        };
        Ok(Self { file: file.path.clone(), offset, len: reader.limit - u64::from(offset), copy })
    }
}

impl fmt::Display for TornTail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, offset, len, copy } = self;
        write!(f, "cut {len} bytes of an unfinished write from {}", file.display())?;
        match copy {
            Some(copy) => write!(f, " at offset {offset}; they are kept in {}", copy.display()),
            None => write!(f, " at offset {offset}; the disk is too full to keep a copy"),
        }
    }
}
