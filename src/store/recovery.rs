//! Rebuilds the relay's memory from the log.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::committer::Committer;
use super::keys::Keys;
use super::{Blobs, Error, State, codec};
use crate::model::{DestinationId, Record};
use crate::policy::{Entry, Lane};

pub type Lanes = foldhash::HashMap<DestinationId, Box<Lane>>;

#[derive(Clone, Copy)]
pub struct Settings {
    pub segment_size: u64,
    pub idempotency_window: Duration,
    /// Random for each start: it salts segments and tags ids.
    pub seed: u64,
}

pub struct Recovered {
    pub committer: Committer,
    pub blobs: Blobs,
    pub state: State,
    pub lanes: Lanes,
}

/// Where the log lives.
#[derive(Clone)]
pub struct Storage(pub(super) Arc<dyn wal::Disk>);

impl Storage {
    /// Makes the directory if need be, and keeps other processes out while the result lives.
    pub fn lock(directory: &Path) -> Result<Self, Error> {
        Ok(Self(Arc::new(wal::Directory::lock(directory)?)))
    }
}

pub fn recover(Storage(disk): Storage, settings: Settings) -> Result<Recovered, Error> {
    let options = wal::Options { segment_size: settings.segment_size, seed: settings.seed };
    let keys =
        Keys::open(disk.clone(), settings.idempotency_window, 200_000).map_err(Error::Keys)?;
    let mut recovery = wal::Recovery::begin(disk, options)?;
    let (mut state, mut lanes) = (State::default(), Lanes::default());
    while let Some(batch) = recovery.next()? {
        for record in codec::records(batch) {
            let record = record?;
            state.apply(&record);
            replay(&mut lanes, &record);
            if let Record::Accepted(accepted) = &record {
                keys.remember(accepted);
            }
        }
    }
    let blobs = Blobs::new(recovery.log());
    let (writer, torn) = recovery.finish()?;
    if let Some(torn) = torn {
        tracing::warn!("{torn}");
    }
    let committer = Committer::new(writer, keys, state.last_message, (settings.seed >> 32) as u32);
    Ok(Recovered { committer, blobs, state, lanes })
}

fn replay(lanes: &mut Lanes, record: &Record) {
    match record {
        Record::Accepted(accepted) => {
            for &destination in &accepted.destinations {
                let lane = lanes.entry(destination).or_default();
                lane.admit(Entry::new(accepted), accepted.tenant.clone());
            }
        }
        Record::Changed(change) => {
            let lane = lanes.entry(change.destination).or_default();
            if change.revision > lane.posture.revision {
                lane.apply(change.at, &change.transition);
                lane.posture.revision = change.revision;
            }
        }
        Record::Stamp(_) | Record::Duplicate | Record::Set { .. } => {}
    }
}
