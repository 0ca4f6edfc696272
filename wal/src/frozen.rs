//! A directory as it stood at one moment, though a writer and its clean-up may still be at work.
//!
//! Every file is held open, so a deletion takes nothing away. The end of the newest segment is
//! found last, so no other file is ahead of the log.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, IoSlice};
use std::path::Path;
use std::sync::Arc;

use crate::disk::{Handle, list_names};
use crate::reader::{Reader, Rest};
use crate::recovery::is_whole;
use crate::segment::{HEADER_LEN, Header};
use crate::{Disk, Error, File, Result, Segment};

const TRIES: usize = 1000;

/// Nothing reaches the real files. It acts as a full disk, on which recovery can be rehearsed.
pub struct Frozen {
    disk: Arc<dyn Disk>,
    files: BTreeMap<String, Pinned>,
    unfinished: bool,
}

#[derive(Clone)]
struct Pinned {
    file: Arc<Handle>,
    size: u64,
    /// The first bytes as they were, for a segment that may be sealed at any time.
    start: Vec<u8>,
}

impl Frozen {
    /// Takes the segments, and the files that are `wanted`, which must never change once named.
    pub fn new(disk: Arc<dyn Disk>, wanted: impl Fn(&str) -> bool) -> Result<Self> {
        let mut frozen = Self { disk, files: BTreeMap::new(), unfinished: false };
        let mut cause = io::Error::other("its files change too quickly; try again");
        for _ in 0..TRIES {
            match frozen.pin(&wanted) {
                Ok(true) => return Ok(frozen),
                Ok(false) => {}
                // Clean-up took a file, or the writer cut off its zeros.
                Err(Error::Io { cause: met, .. })
                    if matches!(met.kind(), ErrorKind::NotFound | ErrorKind::UnexpectedEof) =>
                {
                    cause = met;
                }
                Err(error) => return Err(error),
            }
        }
        Err(Error::io("read", frozen.disk.path(), cause))
    }

    /// Whether a write that was torn, or still going on, has been left out.
    pub fn has_unfinished_write(&self) -> bool {
        self.unfinished
    }

    /// False if the names changed meanwhile.
    fn pin(&mut self, wanted: impl Fn(&str) -> bool) -> Result<bool> {
        let list = || -> Result<Vec<String>> {
            let mut names = list_names(&*self.disk)?;
            names.retain(|name| Segment::number_in(name).is_some() || wanted(name));
            names.sort_unstable();
            Ok(names)
        };
        let names = list()?;
        self.files.retain(|name, _| names.binary_search(name).is_ok());
        for name in &names {
            if !self.files.contains_key(name) {
                let file = Handle::open(&*self.disk, name)?;
                self.files.insert(name.clone(), Pinned { file, size: 0, start: Vec::new() });
            }
        }
        let newest = names.iter().rev().find_map(|name| Some((name, Segment::number_in(name)?)));
        let mut start = Vec::new();
        if let Some((name, _)) = newest {
            let file = &self.files[name].file;
            start.resize(file.size()?.min(HEADER_LEN.into()) as usize, 0);
            file.read(0, &mut start)?;
        }
        if list()? != names {
            return Ok(false);
        }
        for pinned in self.files.values_mut() {
            pinned.size = pinned.file.size()?;
        }
        if let Some((name, number)) = newest
            && let Some(pinned) = self.files.get_mut(name)
        {
            self.unfinished = pinned.end_at_last_batch(number)?;
            pinned.start = start;
        }
        Ok(true)
    }
}

impl Pinned {
    /// True if more than zeros came after. Damage is left in view, for readers to tell of.
    fn end_at_last_batch(&mut self, number: u32) -> Result<bool> {
        match self.find_end(number) {
            Ok((_, Rest::LaterBatch)) | Err(Error::Damaged { .. } | Error::Version { .. }) => {
                Ok(false)
            }
            Ok((end, rest)) => {
                self.size = end.into();
                Ok(rest == Rest::Noise)
            }
            Err(error) => Err(error),
        }
    }

    fn find_end(&self, number: u32) -> Result<(u32, Rest)> {
        let (header, _) = Header::read(&self.file, number, self.size)?;
        let mut reader = Reader::new(self.file.clone(), header, self.size);
        while let Some(head) = reader.peek()?
            && is_whole(&mut reader, &head)?
        {
            reader.take(head);
        }
        let rest = reader.rest()?;
        // If the writer overtook the reader, the batch that was not there is whole by now.
        let mut again = Reader::new(self.file.clone(), header, self.size);
        (again.position, again.last) = (reader.position, reader.last);
        if rest == Rest::LaterBatch
            && let Some(head) = again.peek()?
            && is_whole(&mut again, &head)?
        {
            return Ok((reader.position, Rest::Clean));
        }
        Ok((reader.position, rest))
    }
}

impl Disk for Frozen {
    fn path(&self) -> &Path {
        self.disk.path()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.files.keys().cloned().collect())
    }

    fn create(&self, _name: &str) -> io::Result<Box<dyn File>> {
        Err(ErrorKind::StorageFull.into())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        Ok(Box::new(self.files.get(name).ok_or(ErrorKind::NotFound)?.clone()))
    }

    fn rename(&self, _from: &str, _to: &str) -> io::Result<()> {
        Err(ErrorKind::StorageFull.into())
    }

    fn remove(&self, _name: &str) -> io::Result<()> {
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn free_space(&self) -> io::Result<u64> {
        Ok(0)
    }
}

impl File for Pinned {
    fn size(&self) -> io::Result<u64> {
        Ok(self.size)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.file.file.read_at(offset, buffer)?;
        let start = self.start.get(offset as usize..).unwrap_or_default();
        buffer.iter_mut().zip(start).for_each(|(byte, was)| *byte = *was);
        Ok(())
    }

    fn write_at(&self, _offset: u64, _parts: &mut [IoSlice<'_>]) -> io::Result<()> {
        Err(ErrorKind::StorageFull.into())
    }

    fn truncate(&self, _size: u64) -> io::Result<()> {
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}
