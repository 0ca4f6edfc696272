//! Reads blobs. Fresh ones wait in one cache with a byte budget, so a healthy destination never
//! reads the disk and a backlog never fills memory.

use std::collections::BTreeMap;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::model::{Location, MessageId};

const CACHE_BYTES: usize = 16 << 20;
/// What an entry takes besides its bytes.
const OVERHEAD: usize = 384;

pub struct Blobs {
    log: wal::Log,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    /// Each blob, and how many deliveries have yet to take it.
    fresh: BTreeMap<MessageId, (Bytes, usize)>,
    bytes: usize,
    /// Whether a blob has been left for its readers to find on disk since the last tidying.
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
        Self { log, cache: Mutex::default() }
    }

    /// Keeps a blob for its first `uses` readers. The oldest go when the budget is spent.
    pub fn keep(&self, message: MessageId, blob: Bytes, uses: usize) {
        let mut cache = self.cache.lock();
        if uses == 0 || blob.len() > CACHE_BYTES / 8 {
            cache.spilled |= uses > 0;
            return;
        }
        cache.bytes += blob.len() + OVERHEAD;
        cache.fresh.insert(message, (blob, uses));
        while cache.bytes > CACHE_BYTES
            && let Some((_, (evicted, _))) = cache.fresh.pop_first()
        {
            cache.bytes -= evicted.len() + OVERHEAD;
            cache.spilled = true;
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

    pub async fn read(&self, message: MessageId, location: Location) -> Result<Bytes, Unreadable> {
        let log = self.log.clone();
        let Location { segment, offset, len } = location;
        let blob = wal::BlobRef { segment, offset, len };
        match tokio::task::spawn_blocking(move || log.read_blob(blob, message.sequence())).await {
            Ok(Ok(bytes)) => Ok(bytes),
            Ok(Err(error @ wal::Error::Io { .. })) => Err(Unreadable::ForNow(error.to_string())),
            Ok(Err(_)) => Err(Unreadable::Damaged),
            Err(error) => Err(Unreadable::ForNow(error.to_string())),
        }
    }

    /// While deliveries keep up, nobody reads what was just written. Dropping it from the page
    /// cache lets the writer reuse warm pages, and leaves the cache to others. It blocks briefly.
    pub fn tidy(&self) {
        let end = self.log.segments().pop();
        let mut cache = self.cache.lock();
        let since = std::mem::replace(&mut cache.tidied, end);
        let spilled = std::mem::take(&mut cache.spilled);
        drop(cache);
        if let Some(since) = since.filter(|_| !spilled && since != end) {
            self.log.uncache(since);
        }
    }

    /// The bytes that the log takes on disk.
    pub fn log_size(&self) -> u64 {
        self.log.size()
    }
}
