//! Reading a segment while the writer runs.

use crate::reader::Reader;
use crate::{Log, Mark, Result, Stored};

/// The synced batches of one segment, oldest first.
pub struct Scan {
    log: Log,
    reader: Reader,
}

impl Log {
    pub fn scan(&self, segment: u32) -> Result<Scan> {
        Ok(Scan { log: self.clone(), reader: self.reader(segment)? })
    }

    /// Scans on from just after the batch that `mark` names. None unless the log holds that batch,
    /// or its oldest segment continues straight from it.
    pub fn scan_after(&self, mark: Mark) -> Result<Option<Scan>> {
        Ok(self.reader_after(mark)?.map(|reader| Scan { log: self.clone(), reader }))
    }

    pub(crate) fn reader_after(&self, mark: Mark) -> Result<Option<Reader>> {
        let Some(oldest) = self.segments().first().map(|oldest| oldest.number) else {
            return Ok(None);
        };
        let mut reader = self.reader(mark.segment.clamp(oldest, self.active_segment()))?;
        Ok((reader.last == mark || reader.seek_after(mark)?).then_some(reader))
    }
}

impl Scan {
    pub fn segment(&self) -> u32 {
        self.reader.header.number
    }

    /// After `None` on the active segment, a later call returns what has been synced since.
    #[expect(clippy::should_implement_trait, reason = "a batch borrows from the scan")]
    pub fn next(&mut self) -> Result<Option<Stored<'_>>> {
        let number = self.reader.header.number;
        // In this order: once a segment is followed, its size is final.
        let following = self.log.entry(number + 1).ok().map(|entry| entry.header);
        self.reader.limit = self.log.entry(number)?.size;
        match self.reader.peek()? {
            Some(head) => Ok(Some(self.reader.take(head))),
            None => self.reader.expect_end(following.as_ref()).map(|()| None),
        }
    }
}
