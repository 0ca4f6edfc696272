//! Reads one key file. A damaged part of it counts as empty.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::filter::{Block, Filter};
use super::format::{self, CHUNK, Entry, HEADER, Header, PAGE, PAGE_ENTRIES};
use super::{Key, Original};
use crate::model::{DestinationId, Destinations};

pub struct Run {
    pub header: Header,
    file: Box<dyn wal::File>,
    path: PathBuf,
    warning: Once,
    filter_is_damaged: AtomicBool,
}

impl Run {
    pub fn new(disk: &dyn wal::Disk, file: Box<dyn wal::File>, header: Header) -> Self {
        let path = disk.path().join(header.name());
        Self { header, file, path, warning: Once::new(), filter_is_damaged: false.into() }
    }

    /// `None` if the header is damaged or the file is cut short.
    pub fn open(disk: &dyn wal::Disk, name: &str) -> io::Result<Option<Self>> {
        let path = disk.path().join(name);
        let failed = |cause| unreadable(&path, cause);
        let file = disk.open(name).map_err(failed)?;
        let size = file.size().map_err(failed)?;
        let mut bytes = [0; HEADER];
        file.read_at(0, &mut bytes[..size.min(HEADER as u64) as usize]).map_err(failed)?;
        if let Some(version) = format::version(&bytes).filter(|&found| found > format::VERSION) {
            let advice = format!(
                "it has version {version}: a newer Hookwal wrote it, so start that one; \
                 nothing was changed"
            );
            return Err(failed(io::Error::new(io::ErrorKind::Unsupported, advice)));
        }
        let header = Header::decode(&bytes).filter(|header| {
            header.name() == name && header.is_possible() && header.file_size() <= size
        });
        if header.is_none() {
            warn_of_damage(&path, 0);
        }
        Ok(header.map(|header| Self::new(disk, file, header)))
    }

    pub fn get(&self, key: &Key) -> io::Result<Option<Original>> {
        let mut page = [0; PAGE];
        for number in format::scale(key, self.header.home_pages)..self.header.pages {
            let offset = self.header.page_offset(number);
            self.read(offset, &mut page)?;
            let entries = self.entries_in(offset, &page);
            match entries.binary_search_by(|entry| entry[..key.len()].cmp(key)) {
                Ok(index) => return self.original(&Entry::decode(&entries[index])),
                // Only a key that sorts after all of a full page can have spilled to the next.
                Err(PAGE_ENTRIES) => {}
                Err(_) => break,
            }
        }
        Ok(None)
    }

    /// The entries of the next few pages from `page` on, which it moves past them.
    pub fn read_entries(&self, page: &mut u64) -> io::Result<Vec<Entry>> {
        let start = self.header.page_offset(*page);
        let mut bytes = vec![0; (self.header.file_size() - start).min(CHUNK as u64) as usize];
        self.read(start, &mut bytes)?;
        *page += (bytes.len() / PAGE) as u64;
        let pages = bytes.chunks(PAGE).zip((start..).step_by(PAGE));
        let entries = pages.flat_map(|(page, offset)| self.entries_in(offset, page));
        Ok(entries.map(Entry::decode).collect())
    }

    /// `None` if the entry's list of destinations is damaged.
    pub fn original(&self, entry: &Entry) -> io::Result<Option<Original>> {
        let destinations = match entry.destinations {
            0 => Destinations::new(),
            1 => Destinations::from_slice(&[DestinationId(entry.target)]),
            several if !self.header.has_list(entry.target, several) => {
                self.damaged(self.header.lists_offset());
                return Ok(None);
            }
            several => {
                let mut list = vec![0; format::list_size(several as usize) as usize];
                self.read(entry.target, &mut list)?;
                let Some(ids) = format::unseal(entry.target, &list) else {
                    self.damaged(entry.target);
                    return Ok(None);
                };
                ids.as_chunks().0.iter().map(|id| DestinationId(u64::from_le_bytes(*id))).collect()
            }
        };
        Ok(Some(Original { message: entry.message, body: entry.body, destinations }))
    }

    /// `None` if it is damaged, which costs only speed.
    pub fn read_filter(&self) -> io::Result<Option<Filter>> {
        if self.filter_is_damaged.load(Relaxed) {
            return Ok(None);
        }
        let mut blocks = Vec::with_capacity(self.header.filter_blocks as usize);
        let (mut bytes, mut checksum) = (Vec::new(), crc32fast::Hasher::new());
        let end = self.header.lists_offset();
        for offset in (HEADER as u64..end).step_by(CHUNK) {
            bytes.resize((end - offset).min(CHUNK as u64) as usize, 0);
            self.read(offset, &mut bytes)?;
            checksum.update(&bytes);
            blocks.extend(bytes.as_chunks().0.iter().map(Block::decode));
        }
        if checksum.finalize() == self.header.filter_checksum {
            return Ok(Some(Filter(blocks)));
        }
        self.filter_is_damaged.store(true, Relaxed);
        self.damaged(HEADER as u64);
        Ok(None)
    }

    pub fn has_shown_damage(&self) -> bool {
        self.warning.is_completed()
    }

    fn entries_in<'a>(&self, offset: u64, page: &'a [u8]) -> &'a [[u8; format::ENTRY]] {
        format::unseal_page(offset, page).unwrap_or_else(|| {
            self.damaged(offset);
            &[]
        })
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.file.read_at(offset, buffer).map_err(|cause| unreadable(&self.path, cause))
    }

    fn damaged(&self, offset: u64) {
        self.warning.call_once(|| warn_of_damage(&self.path, offset));
    }
}

fn unreadable(path: &Path, cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("cannot read {}: {cause}", path.display()))
}

fn warn_of_damage(path: &Path, offset: u64) {
    tracing::warn!(
        "{} is damaged at offset {offset}: no message is lost, but some repeats may be accepted \
         as new; check the disk",
        path.display()
    );
}
