//! Streams sorted entries into a new run, in flat memory.

use std::io::{self, IoSlice};

use super::filter::{Block, Probe};
use super::format::{self, CHUNK, ENTRY, Entry, HEADER, Header, PAGE_ENTRIES};
use super::run::Run;
use super::{Key, Original};

/// One sync of a whole large run would hold up the log's syncs behind it.
const SYNC_EVERY: u64 = 16 << 20;

/// Makes a durable run that appears whole or not at all.
pub fn publish(
    disk: &dyn wal::Disk,
    draft: &str,
    plan: Header,
    mut entries: impl Iterator<Item = io::Result<(Key, Original)>>,
) -> io::Result<Run> {
    let file = disk.create(draft)?;
    let mut writer = Writer::new(&*file, plan);
    let header = entries
        .try_for_each(|entry| entry.and_then(|(key, original)| writer.push(key, &original)))
        .and_then(|()| writer.finish())
        .and_then(|header| disk.rename(draft, &header.name()).map(|()| header))
        // Only to give the space back: the next draft replaces one that is left.
        .inspect_err(|_| drop(disk.remove(draft)))?;
    disk.sync()?;
    Ok(Run::new(disk, file, header))
}

struct Writer<'a> {
    header: Header,
    filter: Section<'a>,
    lists: Section<'a>,
    pages: Section<'a>,
    block: Block,
    blocks_written: u64,
    filter_checksum: crc32fast::Hasher,
    page: Vec<u8>,
}

impl<'a> Writer<'a> {
    fn new(file: &'a dyn wal::File, header: Header) -> Self {
        let section = |offset| Section { file, offset, buffer: Vec::new() };
        Self {
            header,
            filter: section(HEADER as u64),
            lists: section(header.lists_offset()),
            pages: section(header.page_offset(0)),
            block: Block::default(),
            blocks_written: 0,
            filter_checksum: crc32fast::Hasher::new(),
            page: Vec::new(),
        }
    }

    fn push(&mut self, key: Key, original: &Original) -> io::Result<()> {
        self.write_blocks_before(format::scale(&key, self.header.filter_blocks))?;
        self.block.add(&Probe::new(&key));

        let home = format::scale(&key, self.header.home_pages);
        let is_full = self.page.len() == PAGE_ENTRIES * ENTRY;
        self.write_pages_before(home.max(self.header.pages + u64::from(is_full)))?;
        let target = match &original.destinations[..] {
            [] => 0,
            [only] => only.0,
            several => {
                let offset = self.header.lists_offset() + self.header.list_bytes;
                let mut list: Vec<_> = several.iter().flat_map(|id| id.0.to_le_bytes()).collect();
                format::seal(offset, &mut list);
                self.lists.append(&list)?;
                self.header.list_bytes += list.len() as u64;
                offset
            }
        };
        let (message, body) = (original.message, original.body);
        let destinations = original.destinations.len() as u32;
        Entry { key, message, body, destinations, target }.encode(&mut self.page);
        self.header.entries += 1;
        Ok(())
    }

    fn write_blocks_before(&mut self, block: u64) -> io::Result<()> {
        while self.blocks_written < block {
            let words = std::mem::take(&mut self.block).encode();
            self.filter_checksum.update(words.as_flattened());
            self.filter.append(words.as_flattened())?;
            self.blocks_written += 1;
        }
        Ok(())
    }

    fn write_pages_before(&mut self, page: u64) -> io::Result<()> {
        while self.header.pages < page {
            format::seal_page(self.header.file_size(), &mut self.page);
            self.pages.append(&self.page)?;
            self.page.clear();
            self.header.pages += 1;
        }
        Ok(())
    }

    fn finish(mut self) -> io::Result<Header> {
        self.write_blocks_before(self.header.filter_blocks)?;
        self.write_pages_before(self.header.home_pages.max(self.header.pages + 1))?;
        self.filter.drain()?;
        self.lists.drain()?;
        self.pages.drain()?;
        self.header.filter_checksum = self.filter_checksum.finalize();
        let file = self.pages.file;
        file.write_at(0, &mut [IoSlice::new(&self.header.encode())])?;
        file.sync()?;
        Ok(self.header)
    }
}

/// A buffered part of the file.
struct Section<'a> {
    file: &'a dyn wal::File,
    offset: u64,
    buffer: Vec<u8>,
}

impl Section<'_> {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= CHUNK { self.drain() } else { Ok(()) }
    }

    fn drain(&mut self) -> io::Result<()> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        let start = self.offset;
        self.file.write_at(start, &mut [IoSlice::new(&self.buffer)])?;
        self.offset += self.buffer.len() as u64;
        self.buffer.clear();
        if start / SYNC_EVERY == self.offset / SYNC_EVERY { Ok(()) } else { self.file.sync() }
    }
}
