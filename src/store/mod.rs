//! The journal and its replay: the only folder that touches the log.

mod blobs;
mod clock;
mod codec;
mod committer;
mod journal;
mod keys;
mod payload;
mod recovery;
mod state;

pub use blobs::{Blobs, Unreadable};
pub use clock::Clock;
pub use committer::{Commit, Draft, Job, Receipt, Receipts, Refusal};
pub use journal::Journal;
pub use payload::{Head, Payload};
pub use recovery::{Lanes, Recovered, Settings, Storage, recover};
pub use state::State;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Log(#[from] wal::Error),
    #[error(transparent)]
    Keys(std::io::Error),
    #[error(
        "segment {segment} holds a record at offset {offset} that this version does not know: \
         a newer Hookwal wrote it, so start that one; nothing was changed"
    )]
    UnknownRecord { segment: u32, offset: u32 },
}
