//! Reading one segment's batches in order, for recovery and for scans.

use std::sync::Arc;

use crate::batch::{HEAD_LEN, Head, MAGIC};
use crate::blob::{FRAME_LEN, Frame};
use crate::disk::{CHUNK, Handle, chunks};
use crate::segment::{HEADER_LEN, Header};
use crate::{Mark, Result, Stored};

/// After a jump this long, little is read ahead: the next batch is likely mostly blobs as well.
const LONG_JUMP: u64 = 16 * 1024;
const SHORT_READ: u64 = 8 * 1024;

/// What lies between the last good batch and the end of the file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rest {
    /// Nothing, or only zeros.
    Clean,
    Noise,
    /// The header of a later batch, which proves that what comes before it was once synced.
    LaterBatch,
}

pub(crate) struct Reader {
    pub file: Arc<Handle>,
    pub header: Header,
    /// Nothing past this is read.
    pub limit: u64,
    /// Where the batch after `last` starts.
    pub position: u32,
    pub last: Mark,
    records: Vec<u8>,
    window: Vec<u8>,
    window_at: u64,
    read_ahead: u64,
}

impl Reader {
    pub fn new(file: Arc<Handle>, header: Header, limit: u64) -> Self {
        Self {
            file,
            header,
            limit,
            position: HEADER_LEN,
            last: header.previous,
            records: Vec::new(),
            window: Vec::new(),
            window_at: 0,
            read_ahead: SHORT_READ,
        }
    }

    /// The next batch, if it is all there and its records are intact. Does not step over it.
    pub fn peek(&mut self) -> Result<Option<Head>> {
        let Some(head) = self.head_at(self.position)? else { return Ok(None) };
        if !head.follows(self.last) {
            return Err(self.file.damaged(self.position, "a batch does not follow the one before"));
        }
        Ok(self.load(&head)?.then_some(head))
    }

    /// Steps over the batch that `peek` has just returned.
    pub fn take(&mut self, head: Head) -> Stored<'_> {
        self.position = head.end;
        self.last = head.mark;
        Stored { mark: head.mark, records: &self.records, blobs: head.blobs }
    }

    /// Moves to just after the batch that `mark` names, if this segment holds it.
    pub fn seek_after(&mut self, mark: Mark) -> Result<bool> {
        let Some(head) = self.find(mark)? else { return Ok(false) };
        let intact = self.load(&head)?;
        if intact {
            self.take(head);
        }
        Ok(intact)
    }

    /// The header of the batch that `mark` names, if the file is long enough to hold all of it.
    pub fn find(&mut self, mark: Mark) -> Result<Option<Head>> {
        let head = self.head_at(mark.offset)?;
        Ok(head.filter(|head| head.mark == mark && u64::from(head.end) <= self.limit))
    }

    pub fn head_at(&mut self, offset: u32) -> Result<Option<Head>> {
        let header = self.header;
        Ok(Head::decode(&header, offset, self.bytes(offset.into(), HEAD_LEN)?))
    }

    pub fn blobs_are_sound(&mut self, head: &Head) -> Result<bool> {
        self.read_ahead = CHUNK;
        let (mut at, end) = (u64::from(head.blobs.offset), u64::from(head.end));
        while at + FRAME_LEN as u64 <= end {
            let frame = Frame::decode(self.bytes(at, FRAME_LEN)?);
            let payload_at = at + FRAME_LEN as u64;
            at = payload_at + u64::from(frame.len);
            if at > end || !frame.is_sound(self.bytes(payload_at, frame.len as usize)?) {
                return Ok(false);
            }
        }
        Ok(at == end)
    }

    pub fn rest(&mut self) -> Result<Rest> {
        let (header, position) = (self.header, self.position);
        let mut rest = Rest::Clean;
        for (at, len) in chunks(position.into(), self.limit) {
            // Chunks overlap, so that a header across their border is seen.
            let bytes = self.bytes(at, len + HEAD_LEN)?;
            if bytes.iter().any(|&byte| byte != 0) {
                rest = Rest::Noise;
            }
            let starts_batch = |index: usize| {
                bytes[index] == MAGIC[0]
                    && u32::try_from(at + index as u64).is_ok_and(|offset| {
                        offset > position
                            && Head::decode(&header, offset, &bytes[index..]).is_some()
                    })
            };
            if (0..len).any(starts_batch) {
                return Ok(Rest::LaterBatch);
            }
        }
        Ok(rest)
    }

    /// Checks that a segment which was synced to its end has been read to its end.
    pub fn expect_end(&mut self, following: Option<&Header>) -> Result<()> {
        let complete = following.is_none_or(|following| following.previous == self.last);
        if complete && self.rest()? == Rest::Clean {
            return Ok(());
        }
        Err(self.file.damaged(self.position, "a batch that was synced is unreadable"))
    }

    pub fn load(&mut self, head: &Head) -> Result<bool> {
        if u64::from(head.end) > self.limit {
            return Ok(false);
        }
        let mut records = std::mem::take(&mut self.records);
        records.clear();
        let at = u64::from(head.mark.offset) + HEAD_LEN as u64;
        records.extend_from_slice(self.bytes(at, head.records_len as usize)?);
        self.records = records;
        let jump = u64::from(head.end - head.blobs.offset);
        self.read_ahead = if jump < LONG_JUMP { CHUNK } else { SHORT_READ };
        Ok(crc32fast::hash(&self.records) == head.records_checksum)
    }

    /// Returns `len` bytes, or fewer at the limit.
    pub fn bytes(&mut self, at: u64, len: usize) -> Result<&[u8]> {
        let available = self.limit.saturating_sub(at);
        let len = available.min(len as u64);
        if len == 0 {
            return Ok(&[]);
        }
        if at < self.window_at || at + len > self.window_at + self.window.len() as u64 {
            self.window.resize(len.max(self.read_ahead).min(available) as usize, 0);
            self.window_at = at;
            self.file.read(at, &mut self.window).inspect_err(|_| self.window.clear())?;
        }
        Ok(&self.window[(at - self.window_at) as usize..][..len as usize])
    }
}
