//! Checkpoints and clean-up, one round at a time.
//!
//! Segments go strictly oldest first, after their survivors are copied to the log's end. So the
//! log never has a hole, and a missing file is always damage. A run of segments goes only when
//! enough of it is finished history to be worth the copying.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;

use super::carrier::Carrier;
use super::checkpoint::{self, Published, Snapshot};
use super::keys::Keys;
use super::survivors::Survivors;
use super::{Error, Progress, Space, codec, stale};
use crate::model::{Record, Time};

/// Replaying this many bytes takes about as long as replaying one record.
const BYTES_A_RECORD: u64 = 2048;

/// The running relay, or a simulation of it, as the janitor needs it.
pub trait Host {
    fn now(&self) -> Time;
    fn progress(&self) -> Progress;
    fn snapshot(&mut self) -> Snapshot;
    /// Returns once these and all earlier records are synced, and all lanes have seen them.
    fn append(&mut self, records: Vec<(Record, Bytes)>) -> Result<(), Error>;
    /// Ends the active segment.
    fn roll(&mut self) -> Result<(), Error>;
}

pub struct Janitor {
    pub(super) disk: Arc<dyn wal::Disk>,
    pub(super) log: wal::Log,
    pub(super) keys: Keys,
    pub(super) space: Arc<Space>,
    pub(super) copying: Arc<parking_lot::Mutex<()>>,
    pub(super) retention: Duration,
    pub(super) checkpoint_records: u64,
    /// At most two, newest first.
    pub(super) checkpoints: Vec<Published>,
    /// How far the log was at the newest one.
    pub(super) checkpointed: Progress,
    /// What the last look for segments to release was based on, if it found none.
    pub(super) fruitless: Option<(u32, u64, bool)>,
    /// The count of finished work and repeats when it last grew, and the active segment then.
    pub(super) last_waste: (u64, u32),
    /// As `stale::unchecked_since`.
    pub(super) unchecked_since: Option<u32>,
}

impl Janitor {
    pub fn round(&mut self, host: &mut impl Host) -> Result<(), Error> {
        let progress = host.progress();
        let segments = u64::from(progress.segment.saturating_sub(self.checkpointed.segment));
        let tail = (progress.records - self.checkpointed.records)
            + segments.saturating_sub(1) * self.space.segment_size / BYTES_A_RECORD;
        // A checkpoint costs as much as the backlog is long, so a long one makes them rarer.
        let checkpointed = match tail >= self.checkpoint_records.max(progress.live / 4) {
            true => self.checkpoint(host),
            false => Ok(()),
        };
        // If that found no room, this may make some.
        self.reclaim(host).and(checkpointed)
    }

    /// Makes the next start as quick as it can be.
    pub fn finish(&mut self, host: &mut impl Host) -> Result<(), Error> {
        let tail = host.progress().records - self.checkpointed.records;
        if tail >= self.checkpoint_records / 16 { self.checkpoint(host) } else { Ok(()) }
    }

    pub(super) fn checkpoint(&mut self, host: &mut impl Host) -> Result<(), Error> {
        // A record of its own, so that no two checkpoints stand at the same batch.
        let released = self.log.segments()[0].number - 1;
        host.append(vec![(Record::Released { through: released }, Bytes::new())])?;
        let snapshot = host.snapshot();
        host.append(Vec::new())?;
        self.keys.flush().map_err(Error::files("write idempotency keys"))?;
        let published = checkpoint::publish(&*self.disk, &snapshot, self.keys.covered());
        self.checkpoints.insert(0, published.map_err(Error::files("write a checkpoint"))?);
        self.checkpoints.truncate(2);
        self.checkpointed = snapshot.state.progress();
        self.space.checkpoints.store(self.checkpoints.iter().map(|kept| kept.size).sum(), Relaxed);
        let failed = Error::files("remove an old checkpoint");
        for name in checkpoint::list(&*self.disk).map_err(&failed)? {
            if self.checkpoints.iter().all(|kept| kept.name != name) {
                self.disk.remove(&name).map_err(&failed)?;
            }
        }
        Ok(())
    }

    fn reclaim(&mut self, host: &mut impl Host) -> Result<(), Error> {
        self.check_copies(host)?;
        let (progress, shortfall) = (host.progress(), self.space.shortfall());
        let shortfall = if self.may_hold_waste(progress) { shortfall } else { 0 };
        let horizon = host.now() - self.retention;
        // A quiet relay would keep finished messages for as long as one segment takes to fill.
        let overdue = progress.segment_began < host.now() - self.retention / 4;
        let is_all = shortfall > 0 && self.log.segments().len() == 1;
        if progress.finished_in_segment > 0 && (overdue || is_all) {
            host.roll()?;
        }
        let mut sealed = self.log.segments();
        sealed.pop();
        let Some(newest) = sealed.last() else { return Ok(()) };
        let basis = (newest.number, progress.finished, shortfall > 0);
        if (shortfall == 0 && horizon <= progress.oldest_segment_ended)
            || self.fruitless == Some(basis)
        {
            return Ok(());
        }

        // A segment's last batches may still be on their way to the lanes, and would pass for waste.
        host.append(Vec::new())?;
        let Snapshot { state, lanes } = host.snapshot();
        let ended = |segment| state.segment_ended(segment);
        let survivors = Survivors::of(&lanes);
        let (mut size, mut live, mut through) = (0, 0, None);
        let mut weighed_all = true;
        for segment in &sealed {
            let is_needed = through.is_none_or(|(_, freed)| freed < shortfall) && shortfall > 0;
            if !is_needed && horizon <= ended(segment.number) {
                weighed_all = false;
                break;
            }
            size += segment.size;
            live += survivors.bytes_in(segment.number).min(segment.size);
            if live * 4 <= size * if is_needed { 3 } else { 2 } {
                through = Some((segment.number, size - live));
            }
        }
        self.fruitless = (through.is_none() && weighed_all).then_some(basis);
        let Some((through, _)) = through else { return Ok(()) };

        // Replay from either checkpoint must not need what goes.
        while self.checkpoints.get(1).is_none_or(|older| older.segment <= through) {
            self.checkpoint(host)?;
        }
        let doomed = sealed[0].number..=through;
        if doomed.clone().any(|segment| survivors.may_be_in(segment, ended(segment))) {
            self.unchecked_since = Some(state.mark.segment);
            host.append(stale::set_unchecked_since(self.unchecked_since))?;
        }
        for segment in doomed {
            self.release(host, &survivors, (segment, ended(segment)))?;
        }
        self.space.wanted.store(0, Relaxed);
        Ok(())
    }

    /// Makes up for the last round's copies that were stale when they landed.
    fn check_copies(&mut self, host: &mut impl Host) -> Result<(), Error> {
        let Some(since) = self.unchecked_since else { return Ok(()) };
        if self.log.active_segment() > since {
            let Snapshot { lanes, .. } = host.snapshot();
            let _copying = self.copying.lock();
            let mut carrier = Carrier::new(&self.log, host);
            stale::recall_ends(&self.log, since, &lanes, |end| carrier.add(end))?;
            carrier.flush()?;
        }
        // In a batch of its own, as a full disk would keep this and shed the ends.
        host.append(stale::set_unchecked_since(None))?;
        self.unchecked_since = None;
        Ok(())
    }

    /// The attempts of live deliveries look like waste until they are copied. So once all of the
    /// log has been copied with nothing finishing, another lap would only wear the disk.
    fn may_hold_waste(&mut self, progress: Progress) -> bool {
        let waste = progress.finished + progress.duplicates;
        if waste != self.last_waste.0 {
            self.last_waste = (waste, progress.segment);
        }
        self.log.segments()[0].number <= self.last_waste.1
    }

    /// No pointer into an old segment is ever made anew, so survivors that were counted before
    /// can only have become fewer.
    fn release(
        &self,
        host: &mut impl Host,
        survivors: &Survivors<'_>,
        (segment, ended): (u32, Time),
    ) -> Result<(), Error> {
        let _copying = self.copying.lock();
        let mut carrier = Carrier::new(&self.log, host);
        if survivors.may_be_in(segment, ended) {
            codec::each_record(&self.log, segment, |record| {
                survivors.copy_of(record).map_or(Ok(()), |copy| carrier.add(copy))
            })?;
        }
        carrier.add(Record::Released { through: segment })?;
        carrier.flush()?;
        Ok(self.log.release_through(segment)?)
    }
}
