//! Appending batches, and rolling to a new segment.

use std::io::IoSlice;
use std::sync::Arc;

use crate::batch::Head;
use crate::disk::Handle;
use crate::log::Entry;
use crate::segment::{self, HEADER_LEN, Header};
use crate::{Batch, Blobs, Disk, Error, Log, Mark, Recovery, Result};

const MAX_BATCH: u64 = 2 << 30;
/// A sync that need not record a new size or new blocks takes about half the time, so zeros are
/// written ahead of small batches. For large ones, writing each byte twice would cost more.
const RUNWAY: usize = 1 << 20;
const SMALL_BATCH: u64 = RUNWAY as u64 / 8;
static ZEROS: [u8; 64 << 10] = [0; 64 << 10];

#[derive(Clone, Copy)]
pub struct Options {
    /// From 4 KiB to 1 GiB. A larger batch gets a segment of its own.
    pub segment_size: u64,
    /// Makes the segments' salts. Draw it at random for each start, so senders cannot guess it.
    pub seed: u64,
}

impl Options {
    pub(crate) fn check(&self) -> Result<()> {
        let size = self.segment_size;
        if (4 << 10..=1 << 30).contains(&size) { Ok(()) } else { Err(Error::SegmentSize { size }) }
    }
}

/// The one appender of a log, from [`Recovery::finish`](crate::Recovery::finish).
pub struct Writer {
    pub(crate) log: Log,
    pub(crate) options: Options,
    pub(crate) file: Arc<Handle>,
    pub(crate) header: Header,
    pub(crate) position: u32,
    /// The file holds only zeros from `position` to here.
    pub(crate) zeroed: u64,
    pub(crate) lays_runway: bool,
    pub(crate) last: Mark,
    /// The segment before, until its seal is durable. Nothing is appended before that.
    pub(crate) unsealed: Option<Arc<Handle>>,
}

impl Writer {
    /// Starts a log on an empty disk as if the segments up to `released` had come and gone.
    pub fn after(disk: Arc<dyn Disk>, released: u32, options: Options) -> Result<Self> {
        Header::after(Mark { segment: released, ..Mark::default() }, options.seed)
            .create(&*disk)?;
        Ok(Recovery::begin(disk, options)?.finish()?.0)
    }

    /// Makes the batch durable with one write and one sync.
    ///
    /// After [`Error::Full`] or [`Error::TooLarge`], nothing of it is in the log and the writer
    /// works on. After any other error only recovery can tell, and every later call fails.
    pub fn append(&mut self, batch: &Batch) -> Result<(Mark, Blobs)> {
        self.log.check_health()?;
        if batch.size() > MAX_BATCH {
            return Err(Error::TooLarge { size: batch.size() });
        }
        let written = self.make_room(batch.size()).and_then(|()| self.write(batch));
        let head = self.log.poison_on_error(written)?;
        self.position = head.end;
        self.last = head.mark;
        self.log.set_active_size(head.end.into());
        Ok((head.mark, head.blobs))
    }

    /// The newest batch. A new log starts with an empty one.
    pub fn last(&self) -> Mark {
        self.last
    }

    /// Makes the next batch begin a new segment. Without a descriptor for one, that is `Full`.
    pub fn end_segment(&mut self) -> Result<()> {
        self.log.check_health()?;
        if self.position == HEADER_LEN {
            return Ok(());
        }
        let rolled = self.roll();
        let no_room =
            |error: Error| if error.is_out_of_descriptors() { Error::Full } else { error };
        self.log.poison_on_error(rolled.map_err(no_room))
    }

    /// Writes zeros ahead of small batches from now on, which makes their syncs quicker.
    pub fn lay_runways(&mut self) {
        self.lays_runway = true;
    }

    /// Cuts off the zeros after the last batch. It needs no sync: they mean nothing.
    pub fn trim(&mut self) -> Result<()> {
        if std::mem::take(&mut self.zeroed) > self.position.into() {
            self.log.poison_on_error(self.file.truncate(self.position.into()))?;
        }
        Ok(())
    }

    fn make_room(&mut self, size: u64) -> Result<()> {
        if self.position > HEADER_LEN && u64::from(self.position) + size > self.options.segment_size
        {
            match self.roll() {
                // An oversized segment is better than none, for as long as offsets fit.
                Err(error) if error.is_out_of_descriptors() => {
                    u32::try_from(u64::from(self.position) + size).map_err(|_| Error::Full)?;
                }
                rolled => rolled?,
            }
        }
        if let Some(file) = &self.unsealed {
            segment::seal(file)?;
            self.unsealed = None;
        }
        Ok(())
    }

    fn roll(&mut self) -> Result<()> {
        self.trim()?;
        let header = Header::after(self.last, self.options.seed);
        let file = header.create(self.log.disk())?;
        self.log.push(Entry { header, size: HEADER_LEN.into() });
        self.unsealed = Some(std::mem::replace(&mut self.file, file));
        self.header = header;
        self.position = HEADER_LEN;
        Ok(())
    }

    fn write(&mut self, batch: &Batch) -> Result<Head> {
        let head = batch.head(&self.header, self.position, self.last);
        let written = self.file.write_parts(self.position.into(), &mut batch.parts(&head));
        if let Err(Error::Full) = written {
            self.zeroed = 0;
            self.file.truncate(self.position.into())?;
            self.file.sync()?;
        }
        written?;
        let end = u64::from(self.position) + batch.size();
        if self.lays_runway && end > self.zeroed && batch.size() <= SMALL_BATCH && !batch.is_empty()
        {
            self.lay_runway(end)?;
        }
        self.file.sync()?;
        Ok(Head::decode(&self.header, self.position, &head).expect("the batch's size was checked"))
    }

    fn lay_runway(&mut self, start: u64) -> Result<()> {
        let segment_size = self.options.segment_size;
        self.zeroed = segment_size.min(start + (segment_size / 16).min(RUNWAY as u64));
        let pieces = (start..self.zeroed).step_by(ZEROS.len());
        let piece = |at: u64| IoSlice::new(&ZEROS[..ZEROS.len().min((self.zeroed - at) as usize)]);
        match self.file.write_parts(start, &mut pieces.map(piece).collect::<Vec<_>>()) {
            Err(Error::Full) => Ok(()),
            written => written,
        }
    }
}
