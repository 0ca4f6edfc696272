//! A batch: the unit that is written, synced and recovered as a whole.

use std::io::IoSlice;

use bytes::{Buf, BufMut, Bytes};

use crate::Blobs;
use crate::blob::{FRAME_LEN, Frame, checksum};
use crate::segment::Header;

pub(crate) const MAGIC: &[u8; 4] = b"\xB7HWB";
pub(crate) const HEAD_LEN: usize = 36;
const CHECKSUM_AT: usize = 32;

/// A shorter payload is copied, which frees its buffer at once and keeps the write's parts few.
const COPY_BELOW: usize = 32 * 1024;
/// What each buffer keeps between batches, so that one burst does not stay in memory.
const KEPT_CAPACITY: usize = 1024 * 1024;

/// Names one batch. The checksum chains over all before it, so a diverged copy has other marks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mark {
    pub segment: u32,
    /// The start of the batch.
    pub offset: u32,
    pub sequence: u64,
    pub checksum: u32,
}

/// A batch read back from the log.
pub struct Stored<'a> {
    pub mark: Mark,
    pub records: &'a [u8],
    pub blobs: Blobs,
}

/// A batch being put together. Clear it to use it again.
#[derive(Default)]
pub struct Batch {
    /// Opaque to the log.
    pub records: Vec<u8>,
    /// Every frame, and the short payloads.
    copied: Vec<u8>,
    /// The long payloads, each with the place in `copied` where it belongs.
    shared: Vec<(usize, Bytes)>,
    blobs_len: u64,
    frames_checksum: u32,
}

impl Batch {
    /// Adds a blob that can be read back only with the same `seed`.
    pub fn push_blob(&mut self, seed: u64, bytes: Bytes) {
        let frame = Frame::live(seed, &bytes).encode();
        self.frames_checksum = checksum(self.frames_checksum, &frame);
        self.blobs_len += (FRAME_LEN + bytes.len()) as u64;
        self.copied.extend_from_slice(&frame);
        if bytes.len() < COPY_BELOW {
            self.copied.extend_from_slice(&bytes);
        } else {
            self.shared.push((self.copied.len(), bytes));
        }
    }

    /// The bytes that it will take in the log, its header included.
    pub fn size(&self) -> u64 {
        (HEAD_LEN + self.records.len()) as u64 + self.blobs_len
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.blobs_len == 0
    }

    pub fn clear(&mut self) {
        for buffer in [&mut self.records, &mut self.copied] {
            buffer.clear();
            buffer.shrink_to(KEPT_CAPACITY);
        }
        self.shared.clear();
        self.blobs_len = 0;
        self.frames_checksum = 0;
    }

    /// The header for this batch at `offset`. The caller has checked that its size fits.
    pub(crate) fn head(&self, segment: &Header, offset: u32, last: Mark) -> [u8; HEAD_LEN] {
        let mut bytes = [0; HEAD_LEN];
        let mut fields = &mut bytes[..];
        fields.put_slice(MAGIC);
        fields.put_u64_le(last.sequence + 1);
        fields.put_u32_le(self.records.len() as u32);
        fields.put_u32_le(self.blobs_len as u32);
        fields.put_u32_le(crc32fast::hash(&self.records));
        fields.put_u32_le(last.checksum);
        fields.put_u32_le(self.frames_checksum);
        let checksum = head_checksum(segment, offset, &bytes);
        bytes[CHECKSUM_AT..].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    pub(crate) fn parts<'a>(&'a self, head: &'a [u8]) -> Vec<IoSlice<'a>> {
        let mut parts = Vec::with_capacity(3 + 2 * self.shared.len());
        parts.extend([IoSlice::new(head), IoSlice::new(&self.records)]);
        let mut done = 0;
        for (place, payload) in &self.shared {
            parts.extend([IoSlice::new(&self.copied[done..*place]), IoSlice::new(payload)]);
            done = *place;
        }
        parts.push(IoSlice::new(&self.copied[done..]));
        parts
    }
}

/// A batch's header that has passed its check.
#[derive(Clone, Copy)]
pub(crate) struct Head {
    pub mark: Mark,
    pub blobs: Blobs,
    pub end: u32,
    pub records_len: u32,
    pub records_checksum: u32,
    previous_checksum: u32,
}

impl Head {
    pub fn decode(segment: &Header, offset: u32, bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.get(..HEAD_LEN)?;
        let mut fields = bytes.strip_prefix(MAGIC)?;
        let checksum = (&bytes[CHECKSUM_AT..]).get_u32_le();
        if checksum != head_checksum(segment, offset, bytes) {
            return None;
        }
        let sequence = fields.get_u64_le();
        let records_len = fields.get_u32_le();
        let blobs_at = offset.checked_add(HEAD_LEN as u32)?.checked_add(records_len)?;
        Some(Self {
            mark: Mark { segment: segment.number, offset, sequence, checksum },
            blobs: Blobs { segment: segment.number, offset: blobs_at },
            end: blobs_at.checked_add(fields.get_u32_le())?,
            records_len,
            records_checksum: fields.get_u32_le(),
            previous_checksum: fields.get_u32_le(),
        })
    }

    /// Takes a damaged header's word for its records alone, which have a checksum of their own.
    /// The result has no blobs, and sequence 0.
    pub fn assume(segment: &Header, offset: u32, bytes: &[u8]) -> Option<Self> {
        let mut bytes = *bytes.first_chunk::<HEAD_LEN>()?;
        bytes[..4].copy_from_slice(MAGIC);
        bytes[4..12].fill(0);
        bytes[16..20].fill(0);
        Self::decode(&Header { salt: implied_salt(offset, &bytes), ..*segment }, offset, &bytes)
    }

    pub fn follows(&self, last: Mark) -> bool {
        last.sequence.checked_add(1) == Some(self.mark.sequence)
            && self.previous_checksum == last.checksum
    }
}

/// Covers a salt that senders never see and the offset, so a payload cannot pass for a batch.
fn head_checksum(segment: &Header, offset: u32, head: &[u8]) -> u32 {
    let mut covered = [0; 12 + CHECKSUM_AT];
    let mut fields = &mut covered[..];
    fields.put_u64_le(segment.salt);
    fields.put_u32_le(offset);
    fields.put_slice(&head[..CHECKSUM_AT]);
    crc32fast::hash(&covered)
}

/// A salt under which this header passes, found by running its CRC backwards. If the header is
/// whole, the salt serves for all of its segment.
pub(crate) fn implied_salt(offset: u32, head: &[u8]) -> u64 {
    const POLYNOMIAL: u32 = 0xEDB8_8320;
    let mut state = !(&head[CHECKSUM_AT..]).get_u32_le();
    for &byte in [&[0; 8], &offset.to_le_bytes()[..], &head[..CHECKSUM_AT]].concat().iter().rev() {
        for _ in 0..8 {
            state = if state >> 31 == 1 { (state ^ POLYNOMIAL) << 1 | 1 } else { state << 1 };
        }
        state ^= u32::from(byte);
    }
    (!state).into()
}
