//! Rebuilds the relay's memory from the newest usable checkpoint and the log after it.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::checkpoint::{self, Published, Snapshot};
use super::committer::Committer;
use super::keys::Keys;
use super::{Blobs, Error, History, Janitor, Operator, Space, State, Storage, codec, operator};
use crate::model::{DestinationId, Record};
use crate::policy::{Entry, Lane};

pub type Lanes = foldhash::HashMap<DestinationId, Box<Lane>>;

#[derive(Clone, Copy)]
pub struct Settings {
    pub segment_size: u64,
    pub max_size: Option<u64>,
    pub retention: Duration,
    pub idempotency_window: Duration,
    /// How many idempotency keys stay in memory, and the fewest records between checkpoints.
    pub memory_keys: usize,
    pub checkpoint_records: u64,
    /// Random for each start: it salts segments and tags ids.
    pub seed: u64,
}

impl Settings {
    pub fn new(config: &crate::config::Storage, seed: u64) -> Self {
        // Clean-up frees whole segments, and needs several to work with.
        let largest = config.max_size.map_or(u64::MAX, |max| (max / 8).max(4 << 10));
        Self {
            segment_size: config.segment_size.min(largest),
            max_size: config.max_size,
            retention: config.retention,
            idempotency_window: config.idempotency_window,
            memory_keys: 200_000,
            checkpoint_records: 200_000,
            seed,
        }
    }
}

pub struct Recovered {
    pub committer: Committer,
    pub janitor: Janitor,
    pub operator: Operator,
    pub blobs: Blobs,
    pub keys: Keys,
    pub space: Arc<Space>,
    pub state: State,
    pub lanes: Lanes,
}

pub fn recover(Storage { disk, tenure }: Storage, settings: Settings) -> Result<Recovered, Error> {
    super::tools::refuse_unfinished(&*disk)?;
    let options = wal::Options { segment_size: settings.segment_size, seed: settings.seed };
    let mut recovery = wal::Recovery::begin(disk.clone(), options)?;
    let log = recovery.log();
    let keys = Keys::open(disk.clone(), settings.idempotency_window, settings.memory_keys)
        .map_err(Error::files("open the idempotency keys"))?;
    let (mut snapshot, checkpoints) =
        starting_point(&*disk, &mut recovery, &keys, settings.idempotency_window)?;
    let checkpointed = snapshot.state.progress();
    while let Some(batch) = recovery.next()? {
        // Only now is the batch before known to be synced. With no room, keys stay in memory.
        if keys.wants_flush() && keys.flush().is_ok() {
            let _ = keys.maintain(snapshot.state.stamp.now);
        }
        let mark = batch.mark;
        for record in codec::records(batch) {
            let record = record?;
            snapshot.replay(mark.into(), &record);
            if let Record::Accepted(accepted) = &record {
                keys.remember(accepted);
            }
        }
    }
    let Snapshot { state, lanes } = snapshot;
    if log.segments().first().is_some_and(|oldest| oldest.number > state.released + 1) {
        return Err(log.missing(state.released + 1).into());
    }
    let (mut writer, torn) = recovery.finish()?;
    if tenure.is_none() {
        writer.lay_runways();
    }
    if let Some(torn) = torn {
        tracing::warn!("{torn}");
    }
    // Its survivors were carried forward, so it is of no use if a crash kept it from going.
    log.release_through(state.released)?;

    let space =
        Arc::new(Space::new(log.clone(), keys.clone(), settings.max_size, settings.segment_size));
    space.set_live_deliveries(state.totals.live());
    space.checkpoints.store(checkpoints.iter().map(|kept| kept.size).sum(), Relaxed);
    let tag = (settings.seed >> 32) as u32;
    let last_message = state.last_message.max(keys.covered());
    let committer = Committer::new(writer, keys.clone(), space.clone(), last_message, tag);
    if let Some(erasure) = &state.erasing {
        // It stays open either way. Clean-up does it again, ends it, and reports what goes wrong.
        let _ = operator::overwrite(&*disk, &log, erasure);
    }
    operator::query::sweep(&*disk, &state)?;
    let operator = Operator {
        history: History::new(disk.path().join(super::history::FILE), log.clone(), space.clone()),
        disk: disk.clone(),
        log: log.clone(),
        copying: Arc::default(),
        jobs: Default::default(),
    };
    let janitor = Janitor {
        copying: operator.copying.clone(),
        disk,
        log: log.clone(),
        keys: keys.clone(),
        space: space.clone(),
        retention: settings.retention,
        checkpoint_records: settings.checkpoint_records,
        checkpoints,
        checkpointed,
        fruitless: None,
        last_waste: (0, state.mark.segment),
        unchecked_since: super::stale::unchecked_since(&state),
    };
    Ok(Recovered {
        committer,
        janitor,
        operator,
        blobs: Blobs::new(log),
        keys,
        space,
        state,
        lanes,
    })
}

/// Loads the newest checkpoint that matches the log, and moves replay to just after it. Also gives
/// that checkpoint and the one before.
fn starting_point(
    disk: &dyn wal::Disk,
    recovery: &mut wal::Recovery,
    keys: &Keys,
    window: Duration,
) -> Result<(Snapshot, Vec<Published>), Error> {
    let names = checkpoint::list(disk).map_err(Error::files("list the checkpoints"))?;
    for (index, name) in names.iter().enumerate() {
        let loaded = checkpoint::Reader::open(disk, name).and_then(|reader| {
            let (published, covered) = (reader.published.clone(), reader.header.keys_covered);
            Ok((reader.load()?, published, covered))
        });
        let path = disk.path().join(name);
        match loaded {
            Ok((snapshot, published, covered))
                if recovery.start_after(snapshot.state.mark.into())? =>
            {
                if keys.covered() < covered
                    && snapshot.state.stamp.now < covered.accepted_at() + window
                {
                    tracing::warn!(
                        "files of idempotency keys are missing: repeats may be delivered"
                    );
                }
                let older =
                    names.get(index + 1).and_then(|name| checkpoint::Reader::open(disk, name).ok());
                return Ok((
                    snapshot,
                    [published].into_iter().chain(older.map(|older| older.published)).collect(),
                ));
            }
            Ok(_) => tracing::warn!("not using {}: it does not match the log", path.display()),
            Err(cause) if cause.kind() == ErrorKind::Unsupported => {
                return Err(Error::Newer { path, cause });
            }
            Err(cause) => tracing::warn!("not using {}: {cause}", path.display()),
        }
    }
    // Without a checkpoint, only the whole log will do.
    let log = recovery.log();
    match log.segments().first() {
        Some(oldest) if oldest.number > 1 && !names.is_empty() => Err(Error::NoCheckpoint),
        Some(oldest) if oldest.number > 1 => Err(log.missing(oldest.number - 1).into()),
        None if !names.is_empty() => Err(log.missing(1).into()),
        _ => Ok(Default::default()),
    }
}

impl Snapshot {
    /// Applies a record of the batch at `mark`, as the running relay did.
    pub fn replay(&mut self, mark: super::Mark, record: &Record) {
        self.state.apply(mark, record);
        match record {
            Record::Accepted(accepted) => {
                for &destination in &accepted.destinations {
                    let lane = self.lanes.entry(destination).or_default();
                    lane.admit(Entry::to(destination, accepted), accepted.tenant.clone());
                }
            }
            Record::Moved(moved) => {
                for destination in &moved.destinations {
                    if let Some(lane) = self.lanes.get_mut(destination) {
                        lane.relocate(&Entry::new(moved));
                    }
                }
            }
            Record::Changed(change) => {
                let lane = self.lanes.entry(change.destination).or_default();
                if change.revision > lane.posture.revision {
                    lane.apply(change.at, &change.transition);
                    lane.posture.revision = change.revision;
                }
            }
            Record::Stamp(_)
            | Record::Duplicate
            | Record::Set { .. }
            | Record::Recalled(_)
            | Record::Erasing(_)
            | Record::Erased
            | Record::Released { .. } => {}
        }
    }
}
