//! Checkpoints: all of memory as of one batch, so that a start replays only what follows it.

mod entries;
mod frames;

use std::io::{self, ErrorKind};

use serde::{Deserialize, Serialize};

use self::frames::{FrameReader, FrameWriter};
use super::{Lanes, State, codec};
use crate::model::{DestinationId, MessageId};
use crate::policy::{Lane, Posture, Queue};

pub const SUFFIX: &str = ".checkpoint";
const DRAFT: &str = "checkpoint.tmp";
const ENTRIES_A_FRAME: usize = 4096;

/// The state as of `state.mark`. A lane may be ahead of that by changes of its own, and its
/// revision says by which.
#[derive(Clone, Default)]
pub struct Snapshot {
    pub state: State,
    pub lanes: Lanes,
}

/// A checkpoint on disk.
#[derive(Clone, Debug)]
pub struct Published {
    pub name: String,
    /// Replay from it begins in this segment.
    pub segment: u32,
    pub size: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub state: State,
    /// The key files reached at least this far when it was written.
    pub keys_covered: MessageId,
    settings: u64,
    lanes: u64,
}

#[derive(Serialize, Deserialize)]
struct LaneHeader {
    id: DestinationId,
    posture: Posture,
    pending: u64,
    dead: u64,
}

/// The checkpoints' names, newest first.
pub fn list(disk: &dyn wal::Disk) -> io::Result<Vec<String>> {
    let mut names = disk.list()?;
    names.retain(|name| name.ends_with(SUFFIX));
    names.sort_unstable_by(|a, b| b.cmp(a));
    Ok(names)
}

/// Writes a checkpoint that appears whole or not at all. The log must be synced past all of it.
pub fn publish(
    disk: &dyn wal::Disk,
    snapshot: &Snapshot,
    keys: MessageId,
) -> io::Result<Published> {
    let mark = snapshot.state.mark;
    let name = format!("{:020}{SUFFIX}", mark.sequence);
    let written =
        write(disk, snapshot, keys).and_then(|size| disk.rename(DRAFT, &name).map(|()| size));
    // Only to give the space back: the next draft replaces one that is left.
    let size = written.inspect_err(|_| drop(disk.remove(DRAFT)))?;
    disk.sync()?;
    Ok(Published { name, segment: mark.segment, size })
}

fn write(disk: &dyn wal::Disk, snapshot: &Snapshot, keys_covered: MessageId) -> io::Result<u64> {
    let Snapshot { state, lanes } = snapshot;
    let mut file = FrameWriter::new(disk.create(DRAFT)?);
    let (settings, lane_count) = (state.settings.len() as u64, lanes.len() as u64);
    let header = Header { state: state.clone(), keys_covered, settings, lanes: lane_count };
    file.frame(|bytes| codec::encode(&header, bytes))?;
    for setting in state.settings.iter() {
        file.frame(|bytes| codec::encode(&setting, bytes))?;
    }
    let mut lanes: Vec<_> = lanes.iter().collect();
    lanes.sort_unstable_by_key(|&(id, _)| id);
    for (&id, lane) in lanes {
        let (pending, dead) = (lane.pending.len() as u64, lane.dead.len() as u64);
        let header = LaneHeader { id, posture: lane.posture.clone(), pending, dead };
        file.frame(|bytes| codec::encode(&header, bytes))?;
        for queue in [&lane.pending, &lane.dead] {
            let mut rest = queue.iter().peekable();
            while rest.peek().is_some() {
                let entries = rest.by_ref().take(ENTRIES_A_FRAME);
                file.frame(|bytes| entries.for_each(|entry| entries::encode(entry, bytes)))?;
            }
        }
    }
    file.finish()
}

/// A checkpoint that is open for reading. Its header comes first, as that says whether the rest
/// is of any use.
pub struct Reader {
    pub header: Header,
    pub published: Published,
    file: FrameReader,
}

impl Reader {
    /// `Unsupported` means that a newer version wrote it, and `InvalidData` that it is damaged.
    pub fn open(disk: &dyn wal::Disk, name: &str) -> io::Result<Self> {
        let mut file = FrameReader::new(disk.open(name)?)?;
        let header: Header = value(&mut file)?;
        header.state.is_possible().then_some(()).ok_or_else(damaged)?;
        let (name, segment) = (name.to_owned(), header.state.mark.segment);
        Ok(Self { published: Published { name, segment, size: file.size() }, header, file })
    }

    pub fn load(self) -> io::Result<Snapshot> {
        let Self { header: Header { mut state, settings, lanes, .. }, mut file, .. } = self;
        state.settings = (0..settings)
            .map(|_| value(&mut file))
            .collect::<io::Result<std::collections::BTreeMap<String, String>>>()?
            .into();
        let taken_at = state.stamp.now;
        let lanes = (0..lanes).map(|_| {
            let header: LaneHeader = value(&mut file)?;
            let mut lane = Box::<Lane>::default();
            lane.pending = queue(&mut file, header.pending)?;
            lane.dead = queue(&mut file, header.dead)?;
            lane.posture = header.posture;
            lane.find_leases(taken_at);
            Ok((header.id, lane))
        });
        Ok(Snapshot { state, lanes: lanes.collect::<io::Result<_>>()? })
    }
}

fn value<T: serde::de::DeserializeOwned>(file: &mut FrameReader) -> io::Result<T> {
    codec::decode(&mut file.frame()?).ok_or_else(damaged)
}

fn queue(file: &mut FrameReader, len: u64) -> io::Result<Queue> {
    let mut queue = Queue::default();
    while (queue.len() as u64) < len {
        queue.append(entries::decode(file.frame()?).ok_or_else(damaged)?);
    }
    Ok(queue)
}

fn damaged() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "it is damaged")
}
