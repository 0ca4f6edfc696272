//! The names and bytes of key files, as `docs/format.md` specifies them.

use bytes::{Buf, BufMut};

use super::Key;
use crate::model::MessageId;

const MAGIC: &[u8; 8] = b"HOOKKEY\n";
pub const VERSION: u32 = 1;
pub const HEADER: usize = 92;
/// The bytes in one block of the filter.
pub const BLOCK: usize = 32;
/// Twelve bits a key, for about one false hit in 200.
const KEYS_PER_BLOCK: u64 = 21;
pub const PAGE: usize = 1024;
pub const ENTRY: usize = 48;
pub const PAGE_ENTRIES: usize = 21;
/// Leaves slack, so that few keys spill from their home page to the next.
const PLANNED_PAGE_ENTRIES: u64 = 17;
pub const CHECKSUM: usize = 4;
/// The most that is buffered for one part of a file.
pub const CHUNK: usize = 64 * PAGE;

fn name(first: u64, last: u64) -> String {
    format!("{first:016x}-{last:016x}.keys")
}

/// The sequence numbers of the first and last message that a run covers.
pub fn parse_name(text: &str) -> Option<(u64, u64)> {
    let (first, last) = text.strip_suffix(".keys")?.split_once('-')?;
    let (first, last) = (u64::from_str_radix(first, 16).ok()?, u64::from_str_radix(last, 16).ok()?);
    (name(first, last) == text).then_some((first, last))
}

/// Which of `parts` equal shares of all keys holds this one.
pub fn scale(key: &Key, parts: u64) -> u64 {
    (((u128::from_be_bytes(*key) >> 64) * u128::from(parts)) >> 64) as u64
}

/// The bytes that a list takes outside its entry.
pub fn list_size(destinations: usize) -> u64 {
    if destinations < 2 { 0 } else { (8 * destinations + CHECKSUM) as u64 }
}

/// The offset is in the checksum so that bytes in the wrong place do not pass.
fn checksum(offset: u64, bytes: &[u8]) -> [u8; CHECKSUM] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&offset.to_le_bytes());
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}

pub fn seal(offset: u64, bytes: &mut Vec<u8>) {
    bytes.extend(checksum(offset, bytes));
}

/// The bytes before their checksum, if it is right.
pub fn unseal(offset: u64, bytes: &[u8]) -> Option<&[u8]> {
    let (content, stored) = bytes.split_last_chunk()?;
    (checksum(offset, content) == *stored).then_some(content)
}

pub fn version(header: &[u8; HEADER]) -> Option<u32> {
    header.strip_prefix(MAGIC).map(|mut rest| rest.get_u32_le())
}

#[derive(Clone, Copy)]
pub struct Header {
    pub first: MessageId,
    pub last: MessageId,
    pub entries: u64,
    pub filter_blocks: u64,
    pub list_room: u64,
    pub list_bytes: u64,
    pub home_pages: u64,
    pub pages: u64,
    pub filter_checksum: u32,
}

impl Header {
    /// Lays out a file for at most this many entries and bytes of lists.
    pub fn plan(first: MessageId, last: MessageId, entries: u64, list_room: u64) -> Self {
        Self {
            first,
            last,
            entries: 0,
            filter_blocks: entries.div_ceil(KEYS_PER_BLOCK).max(1),
            list_room,
            list_bytes: 0,
            home_pages: entries.div_ceil(PLANNED_PAGE_ENTRIES).max(1),
            pages: 0,
            filter_checksum: 0,
        }
    }

    pub fn name(&self) -> String {
        name(self.first.sequence(), self.last.sequence())
    }

    pub fn filter_size(&self) -> u64 {
        self.filter_blocks * BLOCK as u64
    }

    pub fn lists_offset(&self) -> u64 {
        HEADER as u64 + self.filter_size()
    }

    pub fn page_offset(&self, page: u64) -> u64 {
        (self.lists_offset() + self.list_room).next_multiple_of(PAGE as u64) + page * PAGE as u64
    }

    pub fn file_size(&self) -> u64 {
        self.page_offset(self.pages)
    }

    /// Whether the sizes agree with each other, and can be added up.
    pub fn is_possible(&self) -> bool {
        (self.filter_blocks | self.list_room | self.pages) < 1 << 48
            && self.filter_blocks > 0
            && self.list_bytes <= self.list_room
            && self.home_pages <= self.pages
            && self.entries <= self.pages * PAGE_ENTRIES as u64
    }

    pub fn has_list(&self, offset: u64, destinations: u32) -> bool {
        let end = offset.saturating_add(list_size(destinations as usize));
        self.lists_offset() <= offset && end <= self.lists_offset() + self.list_bytes
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        bytes.put_u32_le(VERSION);
        bytes.put_slice(&self.first.to_bytes());
        bytes.put_slice(&self.last.to_bytes());
        bytes.put_u64_le(self.entries);
        bytes.put_u64_le(self.filter_blocks);
        bytes.put_u64_le(self.list_room);
        bytes.put_u64_le(self.list_bytes);
        bytes.put_u64_le(self.home_pages);
        bytes.put_u64_le(self.pages);
        bytes.put_u32_le(self.filter_checksum);
        seal(0, &mut bytes);
        bytes
    }

    pub fn decode(bytes: &[u8; HEADER]) -> Option<Self> {
        let mut rest = &unseal(0, bytes)?[MAGIC.len() + 4..];
        Some(Self {
            first: MessageId::from_bytes(&take::<12>(&mut rest)),
            last: MessageId::from_bytes(&take::<12>(&mut rest)),
            entries: rest.get_u64_le(),
            filter_blocks: rest.get_u64_le(),
            list_room: rest.get_u64_le(),
            list_bytes: rest.get_u64_le(),
            home_pages: rest.get_u64_le(),
            pages: rest.get_u64_le(),
            filter_checksum: rest.get_u32_le(),
        })
    }
}

pub struct Entry {
    pub key: Key,
    pub message: MessageId,
    pub body: u64,
    pub destinations: u32,
    /// The only destination, or the offset of the list of several.
    pub target: u64,
}

impl Entry {
    pub fn encode(&self, into: &mut Vec<u8>) {
        into.put_slice(&self.key);
        into.put_slice(&self.message.to_bytes());
        into.put_u64_le(self.body);
        into.put_u32_le(self.destinations);
        into.put_u64_le(self.target);
    }

    pub fn decode(bytes: &[u8; ENTRY]) -> Self {
        let mut rest = &bytes[..];
        Self {
            key: take(&mut rest),
            message: MessageId::from_bytes(&take::<12>(&mut rest)),
            body: rest.get_u64_le(),
            destinations: rest.get_u32_le(),
            target: rest.get_u64_le(),
        }
    }
}

/// Turns encoded entries into a page.
pub fn seal_page(offset: u64, entries: &mut Vec<u8>) {
    let count = entries.len() / ENTRY;
    entries.resize(PAGE - CHECKSUM - 1, 0);
    entries.push(count as u8);
    seal(offset, entries);
}

pub fn unseal_page(offset: u64, page: &[u8]) -> Option<&[[u8; ENTRY]]> {
    let (&count, entries) = unseal(offset, page)?.split_last()?;
    entries.as_chunks().0.get(..count.into())
}

fn take<const N: usize>(rest: &mut &[u8]) -> [u8; N] {
    let mut bytes = [0; N];
    rest.copy_to_slice(&mut bytes);
    bytes
}
