//! The journal and its replay: the only folder that touches the log.

mod blobs;
mod carrier;
mod checkpoint;
mod clock;
mod codec;
mod committer;
mod error;
#[cfg(test)]
mod golden;
mod history;
mod janitor;
mod journal;
mod keys;
mod operator;
mod payload;
pub mod postgres;
mod reasons;
mod recovery;
#[cfg(test)]
mod sim;
mod space;
mod stale;
mod state;
mod storage;
mod survivors;
pub mod tools;

pub use blobs::{Blobs, Unreadable};
pub use checkpoint::Snapshot;
pub use clock::Clock;
use committer::Task;
pub use committer::{Commit, Draft, Receipt, Receipts, Refusal};
pub use error::Error;
pub use history::{Filter, History, Hit, MessageRow, Page, Search};
pub use janitor::{Host, Janitor};
pub use journal::Journal;
pub use keys::Keys;
pub use operator::{Action, Desk, Job, JobState, Operator, Steer};
pub use payload::{Head, Payload};
pub use reasons::Reasons;
pub use recovery::{Lanes, Recovered, Settings, recover};
pub use space::Space;
pub use state::{Mark, Progress, State};
pub use storage::Storage;
