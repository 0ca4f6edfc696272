use std::io;
use std::path::PathBuf;

use super::Refusal;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Log(#[from] wal::Error),
    #[error(
        "segment {segment} holds a record at offset {offset} that this version does not know: \
         a newer Hookwal wrote it, so start that one; nothing was changed"
    )]
    UnknownRecord { segment: u32, offset: u32 },
    #[error("a newer Hookwal wrote {}, so start that one: {cause}", .path.display())]
    Newer { path: PathBuf, cause: io::Error },
    #[error(
        "no checkpoint is usable, and the log alone does not reach back far enough; \
         restore a backup, or run `hookwal wal repair`"
    )]
    NoCheckpoint,
    #[error("{} {advice}", .path.display())]
    Unfinished { path: PathBuf, advice: &'static str },
    #[error("cannot {action}: {cause}")]
    Files { action: &'static str, cause: io::Error },
    #[error("the journal has no space, or is stopping")]
    Refused(Refusal),
    #[error(
        "a stored copy is too damaged to overwrite, and the others are erased; \
         run `hookwal wal repair`, and delete the originals that it keeps"
    )]
    Unerased,
    #[error("the history index is being rebuilt, or is far behind")]
    Indexing,
    #[error("the history index is damaged")]
    IndexDamaged,
    #[error("the history index failed: {0}")]
    Index(#[from] rusqlite::Error),
}

impl Error {
    /// Whether the cure is to rebuild the index.
    pub(super) fn spoils_index(&self) -> bool {
        use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
        match self {
            Self::Index(error) => {
                matches!(error.sqlite_error_code(), Some(DatabaseCorrupt | NotADatabase))
            }
            other => matches!(other, Self::IndexDamaged | Self::Log(wal::Error::Released)),
        }
    }

    pub(super) fn files(action: &'static str) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Files { action, cause }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}
