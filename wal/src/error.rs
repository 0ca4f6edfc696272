//! What can go wrong, worded for the operator who reads it.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use rustix::io::Errno;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Nothing of the batch is in the log, and the writer is still usable.
    #[error("the disk is full; free some space")]
    Full,
    #[error("{} is in use by another process; stop it, or choose another data directory", .directory.display())]
    Locked { directory: PathBuf },
    #[error("{} is damaged at offset {offset}: {reason}; restore a backup, or run `hookwal wal repair`", .file.display())]
    Damaged { file: PathBuf, offset: u32, reason: &'static str },
    #[error("{} is missing from the log; put it back, or run `hookwal wal repair`", .file.display())]
    Missing { file: PathBuf },
    #[error("{} has format version {found}, and this program reads version {supported}; upgrade hookwal", .file.display())]
    Version { file: PathBuf, found: u32, supported: u32 },
    #[error("the stored payload fails its checksum")]
    BadBlob,
    #[error("the stored payload was erased")]
    Erased,
    #[error("that part of the log has been deleted")]
    Released,
    /// Nothing was written, and the writer is still usable.
    #[error("a batch of {size} bytes is over the limit of 2 GiB")]
    TooLarge { size: u64 },
    #[error("a segment size of {size} bytes is out of range; choose from 4 KiB to 1 GiB")]
    SegmentSize { size: u64 },
    #[error("an earlier write or sync of the log failed; check the disk, then restart")]
    Poisoned,
    #[error("cannot {action} {}: {cause}", .file.display())]
    Io { action: &'static str, file: PathBuf, cause: io::Error },
}

impl Error {
    pub(crate) fn io(action: &'static str, file: impl Into<PathBuf>, cause: io::Error) -> Self {
        Self::Io { action, file: file.into(), cause }
    }

    /// For a failed change. Never for a failed sync, which leaves doubt whatever its cause.
    pub(crate) fn full_or_io(action: &'static str, file: PathBuf, cause: io::Error) -> Self {
        match cause.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                Self::Full
            }
            _ => Self::io(action, file, cause),
        }
    }

    pub(crate) fn is_out_of_descriptors(&self) -> bool {
        matches!(self, Self::Io { cause, .. }
            if matches!(Errno::from_io_error(cause), Some(Errno::MFILE | Errno::NFILE)))
    }
}
