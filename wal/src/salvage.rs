//! Reading all that is left of a log, past any damage. It never writes.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::batch::{HEAD_LEN, Head, MAGIC, implied_salt};
use crate::blob::{self, FRAME_LEN, Frame};
use crate::disk::{Handle, chunks, list_names};
use crate::reader::{Reader, Rest};
use crate::segment::{HEADER_LEN, Header};
use crate::{BlobRef, Disk, Error, Mark, Result, Segment, Stored};

pub struct Salvage {
    disk: Arc<dyn Disk>,
    segments: Vec<Segment>,
    /// The file that blobs were last read from.
    recent: Mutex<Option<(u32, Arc<Handle>)>>,
}

pub enum Found<'a> {
    /// Its records have passed their checksum. Its blobs are not checked.
    Batch(Stored<'a>),
    Damage(Damage),
}

#[derive(Debug)]
pub struct Damage {
    pub file: PathBuf,
    pub segment: u32,
    /// Empty if the bytes are not there at all.
    pub bytes: Range<u32>,
    pub reason: &'static str,
    /// The blobs there that are whole though their records are not, each with its seed.
    pub orphans: Vec<(BlobRef, u64)>,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        if !self.bytes.is_empty() {
            write!(f, ", offsets {} to {}", self.bytes.start, self.bytes.end)?;
        }
        write!(f, ": {}", self.reason)
    }
}

impl Salvage {
    pub fn open(disk: Arc<dyn Disk>) -> Result<Self> {
        let mut segments = Vec::new();
        for name in list_names(&*disk)? {
            if let Some(number) = Segment::number_in(&name) {
                segments.push(Segment { number, size: Handle::open(&*disk, &name)?.size()? });
            }
        }
        segments.sort_unstable_by_key(|segment| segment.number);
        Ok(Self { disk, segments, recent: Mutex::default() })
    }

    /// Oldest first, perhaps with holes.
    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// Needs no more than the blob itself to be whole.
    pub fn read_blob(&self, blob: BlobRef, seed: u64) -> Result<Bytes> {
        let index = self.segments.binary_search_by_key(&blob.segment, |segment| segment.number);
        if !index.is_ok_and(|index| blob.end() <= self.segments[index].size) {
            return Err(Error::BadBlob);
        }
        let mut recent = self.recent.lock();
        let file = match recent.take() {
            Some((number, file)) if number == blob.segment => file,
            _ => Handle::open(&*self.disk, &Segment::file_name(blob.segment))?,
        };
        blob::read(&recent.insert((blob.segment, file)).1, blob, seed)
    }

    /// Shows `visit` every readable batch and all damage, in the order of the log.
    pub fn walk<E: From<Error>>(
        &self,
        mut visit: impl FnMut(Found<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        // The batch that the next must follow, unless damage has come between.
        let mut last: Option<Mark> = None;
        for (index, &Segment { number, size }) in self.segments.iter().enumerate() {
            let file = Handle::open(&*self.disk, &Segment::file_name(number))?;
            let limit = size.min(u32::MAX.into());
            let (mut reader, sealed) = match Header::read(&file, number, size) {
                Ok((header, sealed)) => {
                    if last.is_some_and(|last| last != header.previous) {
                        let reason = "it does not end where the next segment begins";
                        visit(Found::Damage(self.damage(number - 1, 0..0, reason)))?;
                    }
                    last = Some(header.previous);
                    (Reader::new(file, header, limit), sealed)
                }
                Err(error @ Error::Io { .. }) => return Err(error.into()),
                Err(error @ Error::Version { .. }) if !Header::was_ours(&file, size)? => {
                    return Err(error.into());
                }
                Err(_) => {
                    let reason = "the segment's header is damaged";
                    visit(Found::Damage(self.damage(number, 0..HEADER_LEN, reason)))?;
                    let header = Header { number, salt: 0, previous: Mark::default() };
                    let mut reader = Reader::new(file, header, limit);
                    reader.header.salt = recover_salt(&mut reader)?;
                    last = None;
                    (reader, false)
                }
            };
            self.walk_segment(&mut reader, &mut last, &mut visit)?;
            let following = self.segments.get(index + 1).map(|next| next.number - number);
            if following.map_or(sealed, |step| step > 1) {
                let reason = match following {
                    Some(3..) => "it is missing, and so are more after it",
                    _ => "it is missing",
                };
                visit(Found::Damage(self.damage(number.saturating_add(1), 0..0, reason)))?;
                last = None;
            }
        }
        Ok(())
    }

    fn walk_segment<E: From<Error>>(
        &self,
        reader: &mut Reader,
        last: &mut Option<Mark>,
        visit: &mut impl FnMut(Found<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let header = reader.header;
        loop {
            let start = reader.position;
            if let Some(head) = reader.head_at(start)?
                && reader.load(&head)?
            {
                if last.replace(head.mark).is_some_and(|last| !head.follows(last)) {
                    let reason = "a batch does not follow the one before";
                    visit(Found::Damage(self.damage(header.number, start..head.end, reason)))?;
                }
                visit(Found::Batch(reader.take(head)))?;
                continue;
            }
            if reader.rest()? == Rest::Clean {
                return Ok(());
            }
            *last = None;
            let is_head = |offset, bytes: &[u8]| Head::decode(&header, offset, bytes).is_some();
            let end = search(reader, start + 1..reader.limit as u32, is_head)?;
            let end = end.unwrap_or(reader.limit as u32);
            // Only here, where a batch must begin, can records be trusted without their header.
            match Head::assume(&header, start, reader.bytes(start.into(), HEAD_LEN)?) {
                Some(head) if head.records_len > 0 && head.end <= end && reader.load(&head)? => {
                    let reason = "damaged, but the records of the first batch there are whole";
                    visit(Found::Damage(self.damage(header.number, start..end, reason)))?;
                    visit(Found::Batch(reader.take(head)))?;
                }
                _ => {
                    let damage = self.damage(header.number, start..end, "records are unreadable");
                    let orphans = self.blobs_in(reader, start..end)?;
                    visit(Found::Damage(Damage { orphans, ..damage }))?;
                }
            }
            reader.position = end;
        }
    }

    fn blobs_in(&self, reader: &mut Reader, mut bytes: Range<u32>) -> Result<Vec<(BlobRef, u64)>> {
        let mut blobs = Vec::new();
        while let Some(offset) = search(reader, bytes.clone(), |_, bytes| Frame::begins(bytes))? {
            let Frame { len, seed, .. } = Frame::decode(reader.bytes(offset.into(), FRAME_LEN)?);
            let blob = BlobRef { segment: reader.header.number, offset, len };
            bytes.start = offset + 1;
            if self.read_blob(blob, seed).is_ok() {
                blobs.push((blob, seed));
                bytes.start = u32::try_from(blob.end()).unwrap_or(u32::MAX);
            }
        }
        Ok(blobs)
    }

    fn damage(&self, segment: u32, bytes: Range<u32>, reason: &'static str) -> Damage {
        let file = self.disk.path().join(Segment::file_name(segment));
        Damage { file, segment, bytes, reason, orphans: Vec::new() }
    }
}

/// The salt that the first two batches in a row agree on, or else that of the first batch.
fn recover_salt(reader: &mut Reader) -> Result<u64> {
    let (mut from, mut first) = (HEADER_LEN, None);
    let has_magic = |_, bytes: &[u8]| bytes.len() >= HEAD_LEN && bytes.starts_with(MAGIC);
    while let Some(offset) = search(reader, from..reader.limit as u32, has_magic)? {
        reader.header.salt = implied_salt(offset, reader.bytes(offset.into(), HEAD_LEN)?);
        if let Some(head) = reader.head_at(offset)?
            && reader.head_at(head.end)?.is_some_and(|next| next.follows(head.mark))
        {
            return Ok(reader.header.salt);
        }
        first = first.or((offset == HEADER_LEN).then_some(reader.header.salt));
        from = offset + 1;
    }
    Ok(first.unwrap_or_default())
}

/// The first of the offsets at which `is_it` likes what begins there.
fn search(
    reader: &mut Reader,
    offsets: Range<u32>,
    is_it: impl Fn(u32, &[u8]) -> bool,
) -> Result<Option<u32>> {
    for (at, len) in chunks(offsets.start.into(), offsets.end.into()) {
        let bytes = reader.bytes(at, len + HEAD_LEN)?;
        let offset = |index: usize| at as u32 + index as u32;
        if let Some(index) = (0..len).find(|&index| is_it(offset(index), &bytes[index..])) {
            return Ok(Some(offset(index)));
        }
    }
    Ok(None)
}
