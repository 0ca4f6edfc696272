//! Tests of the log as a whole, and what they share.

mod blobs;
mod crashes;
mod damage;
mod directory;
mod golden;
mod replay;
mod space;
mod torn;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::sim::SimDisk;
use crate::*;

const OPTIONS: Options = Options { segment_size: 4096, seed: 1 };
const SEED: u64 = 77;

/// A batch with one blob, whose records are the blob's length.
fn batch_of(payload: &[u8]) -> Batch {
    let mut batch = Batch::default();
    batch.records.extend((payload.len() as u32).to_le_bytes());
    batch.push_blob(SEED, payload.to_vec().into());
    batch
}

fn put(writer: &mut Writer, payload: &[u8]) -> (Mark, BlobRef) {
    let (mark, mut blobs) = writer.append(&batch_of(payload)).unwrap();
    (mark, blobs.next(payload.len() as u32))
}

struct Opened {
    writer: Writer,
    log: Log,
    torn: Option<TornTail>,
    /// Of every batch that is not empty.
    replayed: Vec<(Mark, BlobRef)>,
}

fn begin(disk: &SimDisk) -> Result<Recovery> {
    Recovery::begin(Arc::new(disk.clone()), OPTIONS)
}

fn replay(mut recovery: Recovery) -> Result<Opened> {
    let mut replayed = Vec::new();
    while let Some(mut stored) = recovery.next()? {
        if !stored.records.is_empty() {
            let len = u32::from_le_bytes(stored.records.try_into().unwrap());
            replayed.push((stored.mark, stored.blobs.next(len)));
        }
    }
    let log = recovery.log();
    let (writer, torn) = recovery.finish()?;
    Ok(Opened { writer, log, torn, replayed })
}

fn open(disk: &SimDisk) -> Opened {
    begin(disk).and_then(replay).unwrap()
}

/// A log of `count` batches whose blobs have `len` bytes.
fn filled(count: u8, len: usize) -> (SimDisk, Opened, Vec<(Mark, BlobRef)>) {
    let disk = SimDisk::new(0);
    let mut opened = open(&disk);
    let written = (1..=count).map(|fill| put(&mut opened.writer, &vec![fill; len])).collect();
    (disk, opened, written)
}

fn bytes_of(disk: &SimDisk, segment: u32) -> Vec<u8> {
    disk.contents(&Segment::file_name(segment)).unwrap()
}

fn edit(disk: &SimDisk, segment: u32, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = bytes_of(disk, segment);
    change(&mut bytes);
    disk.set_contents(&Segment::file_name(segment), bytes);
}

fn flip(disk: &SimDisk, segment: u32, offset: u32) {
    edit(disk, segment, |bytes| bytes[offset as usize] ^= 1 << (offset % 8));
}

/// Why the log does not open, having checked that the attempt changed nothing.
fn refusal(disk: &SimDisk) -> Error {
    let files = || -> BTreeMap<_, _> {
        disk.list().unwrap().into_iter().map(|name| (name.clone(), disk.contents(&name))).collect()
    };
    let before = files();
    let error = begin(disk).and_then(Recovery::finish).err().expect("the log opened");
    assert!(files() == before, "a refused start changed the files");
    error
}
