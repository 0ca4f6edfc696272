//! Reads blobs. Fresh ones wait in one cache with a byte budget, so a healthy destination never
//! reads the disk and a backlog never fills memory.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;

use super::codec;
use crate::model::{Location, MessageId};

const CACHE_BYTES: usize = 16 << 20;
/// What an entry takes besides its bytes.
const OVERHEAD: usize = 384;
/// Longer than an attempt waits before it reads again.
const FAILURE_MEMORY: Duration = Duration::from_secs(3);
const LARGEST_INLINE: u32 = 256 << 10;
const EIO: i32 = rustix::io::Errno::IO.raw_os_error();

pub struct Blobs {
    log: wal::Log,
    cache: Mutex<Cache>,
    reads: Arc<Mutex<Reads>>,
}

#[derive(Default)]
struct Reads {
    out: usize,
    succeeded: bool,
    failed_at: Option<Instant>,
}

#[derive(Default)]
struct Cache {
    /// Each blob, and how many deliveries have yet to take it.
    fresh: BTreeMap<MessageId, (Bytes, usize)>,
    bytes: usize,
    /// Whether a small blob has been left for its readers to find on disk since the last tidying.
    /// A large one comes off the disk at little more cost than out of the page cache.
    spilled: bool,
    tidied: Option<wal::Segment>,
}

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("the stored bytes are damaged or gone")]
    Damaged,
    /// The machine is short of something, such as descriptors; a later read may work.
    #[error("{0}")]
    ForNow(String),
}

impl Blobs {
    pub(super) fn new(log: wal::Log) -> Self {
        Self { log, cache: Mutex::default(), reads: Arc::default() }
    }

    /// Keeps a blob for its first `uses` readers. The oldest go when the budget is spent.
    pub fn keep(&self, message: MessageId, blob: Bytes, uses: usize) {
        let mut cache = self.cache.lock();
        if uses == 0 || blob.len() > CACHE_BYTES / 8 {
            return;
        }
        cache.bytes += blob.len() + OVERHEAD;
        cache.fresh.insert(message, (blob, uses));
        while cache.bytes > CACHE_BYTES
            && let Some((_, (evicted, _))) = cache.fresh.pop_first()
        {
            cache.bytes -= evicted.len() + OVERHEAD;
            cache.spilled |= evicted.len() <= LARGEST_INLINE as usize;
        }
    }

    pub fn take(&self, message: MessageId) -> Option<Bytes> {
        let mut cache = self.cache.lock();
        let std::collections::btree_map::Entry::Occupied(mut slot) = cache.fresh.entry(message)
        else {
            return None;
        };
        let (blob, uses) = slot.get_mut();
        *uses -= 1;
        if *uses > 0 {
            return Some(blob.clone());
        }
        let (blob, _) = slot.remove();
        cache.bytes -= blob.len() + OVERHEAD;
        Some(blob)
    }

    pub fn forget(&self, messages: &[MessageId]) {
        let mut cache = self.cache.lock();
        for message in messages {
            cache.bytes -= cache.fresh.remove(message).map_or(0, |(blob, _)| blob.len() + OVERHEAD);
        }
    }

    pub async fn read(&self, message: MessageId, location: Location) -> Result<Bytes, Unreadable> {
        // Going to another thread costs several times as much as such a read.
        if location.len <= LARGEST_INLINE
            && let Some(blob) = self.log.cached_blob(codec::blob_ref(location), message.sequence())
        {
            self.reads.lock().succeeded = true;
            return Ok(blob);
        }
        let (log, reads) = (self.log.clone(), self.reads.clone());
        let read = move || {
            reads.lock().out += 1;
            let result = log.read_blob(codec::blob_ref(location), message.sequence());
            reads.lock().out -= 1;
            result
        };
        let result = match tokio::task::spawn_blocking(read).await {
            Ok(Ok(bytes)) => Ok(bytes),
            // A bad sector does not mend, and must not hold its destination up.
            Ok(Err(wal::Error::Io { cause, .. })) if cause.raw_os_error() == Some(EIO) => {
                Err(Unreadable::Damaged)
            }
            Ok(Err(error @ wal::Error::Io { .. })) => Err(Unreadable::ForNow(error.to_string())),
            Ok(Err(_)) => Err(Unreadable::Damaged),
            Err(error) => Err(Unreadable::ForNow(error.to_string())),
        };
        match result {
            Err(Unreadable::ForNow(_)) => self.reads.lock().failed_at = Some(Instant::now()),
            _ => self.reads.lock().succeeded = true,
        }
        result
    }

    /// Whether reads have been failing or hanging since the last call, with none getting through.
    pub fn is_stuck(&self) -> bool {
        let mut reads = self.reads.lock();
        let failing = reads.failed_at.is_some_and(|at| at.elapsed() < FAILURE_MEMORY);
        !std::mem::take(&mut reads.succeeded) && (failing || reads.out > 0)
    }

    /// While deliveries keep up, nobody reads what was just written. Dropping it from the page
    /// cache lets the writer reuse warm pages, and leaves the cache to others. It blocks briefly.
    /// `last_reader` runs first, and reads all that is written so far.
    pub fn tidy(&self, last_reader: impl FnOnce() -> bool) {
        let end = self.log.segments().pop();
        if !last_reader() {
            return;
        }
        let mut cache = self.cache.lock();
        let since = std::mem::replace(&mut cache.tidied, end);
        let spilled = std::mem::take(&mut cache.spilled);
        drop(cache);
        if let Some((since, end)) = since.zip(end).filter(|_| !spilled && since != end) {
            self.log.uncache(since, end);
        }
    }
}
