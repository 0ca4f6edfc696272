//! The store that a tool reads.

use std::io::IoSlice;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use indicatif::ProgressBar;
use jiff::Timestamp;
use wal::Disk;

use crate::model::{Location, MessageId, Record, Stamp, Time};
use crate::store::{codec, keys};

const COPY_BYTES: u64 = 1 << 20;

pub struct Source {
    pub(super) disk: Arc<dyn Disk>,
    pub(super) log: wal::Salvage,
    pub(super) progress: ProgressBar,
    pub(super) has_unfinished_write: bool,
}

pub(super) enum Item {
    Record(wal::Mark, Record),
    Damage(wal::Damage),
}

impl Source {
    /// The store as it is now. It takes no lock, so a relay may run, start or stop meanwhile.
    pub fn observe(directory: &Path, progress: ProgressBar) -> Result<Self> {
        let disk = wal::Directory::observe(directory)?;
        super::refuse_unfinished(&disk)?;
        Self::frozen(Arc::new(disk), progress)
    }

    pub(super) fn frozen(disk: Arc<dyn Disk>, progress: ProgressBar) -> Result<Self> {
        let frozen = wal::Frozen::new(disk, is_store_file)?;
        ensure!(
            !frozen.list()?.is_empty(),
            "{} holds no log; name the data directory with --data-dir",
            frozen.path().display()
        );
        let has_unfinished_write = frozen.has_unfinished_write();
        Ok(Self { has_unfinished_write, ..Self::new(Arc::new(frozen), progress)? })
    }

    pub(super) fn new(disk: Arc<dyn Disk>, progress: ProgressBar) -> Result<Self> {
        let log = wal::Salvage::open(disk.clone())?;
        Ok(Self { disk, log, progress, has_unfinished_write: false })
    }

    pub(super) fn begin(&self, work: &'static str, bytes: u64) {
        self.progress.reset();
        self.progress.set_length(bytes);
        self.progress.set_message(work);
    }

    /// Shows `visit` every readable record and all damage, in the order of the log.
    pub(super) fn walk(
        &self,
        work: &'static str,
        mut visit: impl FnMut(Item) -> Result<()>,
    ) -> Result<()> {
        let mut ahead = self.log.segments().iter().peekable();
        self.begin(work, ahead.clone().map(|segment| segment.size).sum());
        let mut behind = 0;
        self.log.walk(|found| match found {
            wal::Found::Damage(damage) => visit(Item::Damage(damage)),
            wal::Found::Batch(batch) => {
                let mark = batch.mark;
                while let Some(done) = ahead.next_if(|segment| segment.number < mark.segment) {
                    behind += done.size;
                }
                self.progress.set_position(behind + u64::from(mark.offset));
                codec::records(batch).try_for_each(|record| visit(Item::Record(mark, record?)))
            }
        })
    }

    /// `None` if it is damaged or gone, and empty if it was erased.
    pub(super) fn blob(&self, message: MessageId, at: Location) -> Result<Option<Bytes>> {
        match self.log.read_blob(codec::blob_ref(at), message.sequence()) {
            Err(wal::Error::BadBlob) => Ok(None),
            Err(wal::Error::Erased) => Ok(Some(Bytes::new())),
            read => Ok(Some(read?)),
        }
    }

    /// Each with the first and last sequence number that it covers, oldest first.
    pub(super) fn key_files(&self) -> Result<Vec<((u64, u64), String)>> {
        let names = self.disk.list()?.into_iter();
        let mut files: Vec<_> =
            names.filter_map(|name| Some((keys::audit::span(&name)?, name))).collect();
        files.sort_unstable();
        Ok(files)
    }
}

/// Copies a file and syncs the copy.
pub(super) fn copy_file(
    from: &dyn Disk,
    name: &str,
    to: &dyn Disk,
    progress: &ProgressBar,
) -> Result<()> {
    let copy = || -> std::io::Result<()> {
        let (original, copy) = (from.open(name)?, to.create(name)?);
        let (size, mut buffer) = (original.size()?, Vec::new());
        for offset in (0..size).step_by(COPY_BYTES as usize) {
            buffer.resize(COPY_BYTES.min(size - offset) as usize, 0);
            original.read_at(offset, &mut buffer)?;
            copy.write_at(offset, &mut [IoSlice::new(&buffer)])?;
            progress.inc(buffer.len() as u64);
        }
        copy.sync()
    };
    copy().with_context(|| format!("cannot copy {name} to {}", to.path().display()))
}

pub(super) fn is_store_file(name: &str) -> bool {
    wal::Segment::number_in(name).is_some()
        || name.ends_with(crate::store::checkpoint::SUFFIX)
        || keys::audit::span(name).is_some()
}

/// What the wall clock showed at `time`, going by a stamp from about then.
pub(super) fn wall(stamp: Stamp, time: Time) -> Timestamp {
    let millis = i64::try_from(time.millis()).unwrap_or(i64::MAX).saturating_add(stamp.skew_ms);
    Timestamp::from_millisecond(millis).unwrap_or(Timestamp::MAX)
}
