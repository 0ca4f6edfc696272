//! Turns queued jobs into one synced batch. It alone gives out ids and checks idempotency keys, so
//! ids rise with the log, a key exists only once its message does, and a duplicate is answered no
//! sooner than its original.

use bytes::Bytes;
use smallvec::SmallVec;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::codec;
use super::keys::{Keys, Original};
use crate::model::{Accepted, Destinations, MessageId, Record, Stamp, Time};

pub type Receipts = SmallVec<[Receipt; 1]>;
type Reply = oneshot::Sender<Result<Receipts, Refusal>>;

/// A message that has no id yet.
pub struct Draft {
    pub accepted: Accepted,
    pub blob: Bytes,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Receipt {
    pub message: MessageId,
    pub duplicate: bool,
    pub destinations: Destinations,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    /// The draft with this index reuses a key with another body.
    KeyReused(usize),
    Full,
    Stopping,
}

pub enum Job {
    /// Stores all of the drafts or none. `room` is their share of the memory for requests.
    Accept { drafts: SmallVec<[Draft; 1]>, room: Option<OwnedSemaphorePermit>, reply: Reply },
    /// Never refused: while the disk is full it waits.
    Record(Record, Bytes),
    /// Answered once all earlier jobs are synced and applied.
    Sync(Reply),
}

impl Job {
    pub(super) fn size(&self) -> usize {
        const RECORD: usize = 64;
        match self {
            Self::Accept { drafts, .. } => {
                drafts.iter().map(|draft| RECORD + draft.blob.len()).sum()
            }
            Self::Record(_, blob) => RECORD + blob.len(),
            Self::Sync(_) => 0,
        }
    }
}

/// A synced batch. Apply its records, then `answer`.
#[derive(Default)]
pub struct Commit {
    pub records: Vec<(Record, Bytes)>,
    pub took: std::time::Duration,
    replies: Vec<(Reply, Result<Receipts, Refusal>)>,
    room: Vec<OwnedSemaphorePermit>,
}

impl Commit {
    pub fn answer(self) {
        for (reply, result) in self.replies {
            // The sender may have gone; its message is stored all the same.
            let _ = reply.send(result);
        }
    }
}

pub struct Committer {
    writer: wal::Writer,
    batch: wal::Batch,
    keys: Keys,
    /// The keys in the batch that is being built.
    staged: foldhash::HashMap<[u8; 16], Original>,
    last_message: MessageId,
    tag: u32,
    /// Records that found the disk full.
    unwritten: Vec<(Record, Bytes)>,
    full: bool,
}

impl Committer {
    pub(super) fn new(writer: wal::Writer, keys: Keys, last_message: MessageId, tag: u32) -> Self {
        let (batch, staged, unwritten) = Default::default();
        Self { writer, batch, keys, staged, last_message, tag, unwritten, full: false }
    }

    /// Whether the last write found the disk full.
    pub fn is_full(&self) -> bool {
        self.full
    }

    /// Whether records are waiting for space.
    pub fn is_blocked(&self) -> bool {
        !self.unwritten.is_empty()
    }

    /// An error means doubt about what is on disk, and the process must end.
    pub fn commit(
        &mut self,
        jobs: impl ExactSizeIterator<Item = Job>,
        stamp: Stamp,
    ) -> Result<Commit, wal::Error> {
        let mut commit = Commit::default();
        commit.records.reserve(jobs.len() + 1);
        commit.records.push((Record::Stamp(stamp), Bytes::new()));
        commit.records.append(&mut self.unwritten);
        self.staged.clear();
        for job in jobs {
            match job {
                Job::Accept { drafts, room, reply } => {
                    let receipts = self.stage(drafts, stamp.now, &mut commit.records);
                    commit.replies.push((reply, receipts));
                    commit.room.extend(room);
                }
                Job::Record(record, blob) => commit.records.push((record, blob)),
                Job::Sync(reply) => commit.replies.push((reply, Ok(Receipts::new()))),
            }
        }
        if commit.records.len() == 1 {
            commit.records.clear();
            return Ok(commit);
        }
        self.full = !self.write(&mut commit.records)?;
        if self.full {
            self.shed(&mut commit)?;
        }
        Ok(commit)
    }

    /// Refuses the batch's messages, and tries the rest alone: outcomes are what frees space.
    fn shed(&mut self, commit: &mut Commit) -> Result<(), wal::Error> {
        let before = commit.records.len();
        commit
            .records
            .retain(|(record, _)| !matches!(record, Record::Accepted(_) | Record::Duplicate));
        let kept = commit.records.len();
        if kept == 1 || kept == before || !self.write(&mut commit.records)? {
            self.unwritten.extend(commit.records.drain(..).skip(1));
        }
        for (_, result) in &mut commit.replies {
            if self.is_blocked() || result.as_ref().is_ok_and(|receipts| !receipts.is_empty()) {
                *result = Err(Refusal::Full);
            }
        }
        Ok(())
    }

    fn stage(
        &mut self,
        drafts: SmallVec<[Draft; 1]>,
        now: Time,
        records: &mut Vec<(Record, Bytes)>,
    ) -> Result<Receipts, Refusal> {
        let start = records.len();
        let mut receipts = Receipts::with_capacity(drafts.len());
        for (index, Draft { mut accepted, blob }) in drafts.into_iter().enumerate() {
            if let Some(fingerprint) = accepted.fingerprint
                && let Some(original) = self.original(&fingerprint.key, now)
            {
                if original.body != fingerprint.body {
                    for (key, _) in records.drain(start..).filter_map(|(record, _)| key_of(&record))
                    {
                        self.staged.remove(&key);
                    }
                    return Err(Refusal::KeyReused(index));
                }
                let Original { message, destinations, .. } = original;
                receipts.push(Receipt { message, duplicate: true, destinations });
                records.push((Record::Duplicate, Bytes::new()));
                continue;
            }
            self.last_message = self.last_message.next(now, self.tag);
            accepted.id = self.last_message;
            accepted.blob.len = blob.len() as u32;
            self.staged.extend(Original::of(&accepted));
            let destinations = accepted.destinations.clone();
            receipts.push(Receipt { message: accepted.id, duplicate: false, destinations });
            records.push((Record::Accepted(accepted), blob));
        }
        Ok(receipts)
    }

    fn original(&self, key: &[u8; 16], now: Time) -> Option<Original> {
        self.staged.get(key).cloned().or_else(|| self.keys.get(key, now).ok()?)
    }

    /// False if the disk is full, and then none of the records is in the log.
    fn write(&mut self, records: &mut [(Record, Bytes)]) -> Result<bool, wal::Error> {
        for (record, blob) in records.iter_mut() {
            codec::encode(record, &mut self.batch.records);
            if let Some((message, _)) = record.blob_mut() {
                self.batch.push_blob(message.sequence(), blob.clone());
            }
        }
        let appended = self.writer.append(&self.batch);
        self.batch.clear();
        let mut blobs = match appended {
            Ok((_, blobs)) => blobs,
            Err(wal::Error::Full) => return Ok(false),
            Err(error) => return Err(error),
        };
        for (record, _) in records {
            codec::locate(record, &mut blobs);
            if let Record::Accepted(accepted) = record {
                self.keys.remember(accepted);
            }
        }
        Ok(true)
    }

    /// Writes an empty batch, after which damage to the one before cannot pass for a torn write.
    /// It also finds out when a full disk has room again.
    pub fn seal(&mut self) -> Result<(), wal::Error> {
        self.full = !self.write(&mut [])?;
        Ok(())
    }

    pub fn close(mut self) -> Result<(), wal::Error> {
        self.writer.trim()
    }
}

fn key_of(record: &Record) -> Option<([u8; 16], Original)> {
    match record {
        Record::Accepted(accepted) => Original::of(accepted),
        _ => None,
    }
}
