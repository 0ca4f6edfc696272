//! Which runs to merge, and the merge itself. Only neighbours are merged, so that runs stay in the
//! order of time and each expires whole.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::format::{Entry, Header};
use super::run::Run;
use super::{Key, MERGE_DRAFT, Original, writer};
use crate::model::MessageId;

pub const MAX_RUNS: usize = 12;
/// How many runs of like size make one of the next size.
const TIER: usize = 4;
/// A merged run spans at most this fraction of the window, which bounds expired keys on disk.
const PIECES: u32 = 4;

pub fn size(runs: &[Arc<Run>]) -> u64 {
    runs.iter().map(|run| run.header.file_size()).sum()
}

/// The next runs to merge, of at most `room` bytes together.
pub fn choose(runs: &[Arc<Run>], window: Duration, room: u64) -> Option<Range<usize>> {
    let is_long = |group: &[Arc<Run>]| {
        let (first, last) = (group[0].header.first, group[group.len() - 1].header.last);
        last.accepted_at() - first.accepted_at() > window / PIECES
    };
    let is_even =
        |group: &[Arc<Run>]| group.iter().all(|run| 2 * run.header.file_size() <= size(group));
    let groups = |len| runs.windows(len).enumerate().filter(|(_, group)| size(group) <= room);
    let tier = groups(TIER).find(|(_, group)| is_even(group) && !is_long(group));
    let pair = || groups(2).min_by_key(|(_, pair)| (is_long(pair), size(pair)));
    let (start, group) = tier.or_else(|| pair().filter(|_| runs.len() > MAX_RUNS))?;
    Some(start..start + group.len())
}

/// Writes one run with the newest entry of each key, if that is live.
pub fn merge(
    disk: &dyn wal::Disk,
    runs: &[Arc<Run>],
    is_live: impl Fn(MessageId) -> bool,
) -> io::Result<Run> {
    let plan = Header::plan(
        runs[0].header.first,
        runs[runs.len() - 1].header.last,
        runs.iter().map(|run| run.header.entries).sum(),
        runs.iter().map(|run| run.header.list_bytes).sum(),
    );
    let mut cursors: Vec<_> =
        runs.iter().map(|run| Cursor { run, page: 0, entries: Vec::new().into_iter() }).collect();
    let entries = std::iter::from_fn(|| next(&mut cursors, &is_live).transpose());
    writer::publish(disk, MERGE_DRAFT, plan, entries)
}

fn next(
    cursors: &mut [Cursor],
    is_live: impl Fn(MessageId) -> bool,
) -> io::Result<Option<(Key, Original)>> {
    loop {
        cursors.iter_mut().try_for_each(Cursor::fill)?;
        let Some(least) = cursors.iter().filter_map(Cursor::key).min() else { return Ok(None) };
        let holders = cursors.iter_mut().filter(|cursor| cursor.key() == Some(least));
        let newest = holders
            .filter_map(|cursor| Some((cursor.run, cursor.entries.next()?)))
            .max_by_key(|(_, entry)| entry.message);
        if let Some((run, entry)) = newest
            && is_live(entry.message)
            && let Some(original) = run.original(&entry)?
        {
            return Ok(Some((entry.key, original)));
        }
    }
}

struct Cursor<'a> {
    run: &'a Run,
    page: u64,
    entries: std::vec::IntoIter<Entry>,
}

impl Cursor<'_> {
    fn fill(&mut self) -> io::Result<()> {
        while self.entries.as_slice().is_empty() && self.page < self.run.header.pages {
            self.entries = self.run.read_entries(&mut self.page)?.into_iter();
        }
        Ok(())
    }

    fn key(&self) -> Option<u128> {
        self.entries.as_slice().first().map(|entry| u128::from_be_bytes(entry.key))
    }
}
