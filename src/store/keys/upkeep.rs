//! All that changes the set of runs. A flush only appends to it and only `maintain` removes from
//! it, so the two need not wait for each other. What is taken out of the state is dropped after
//! the lock, because freeing a table or closing a large file is slow.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::run::Run;
use super::{FLUSH_DRAFT, MERGE_DRAFT, Shared, format, merge};
use crate::model::Time;

impl Shared {
    pub(super) fn flush(&self) -> io::Result<()> {
        let _flushing = self.flushing.lock();
        // A killed process may have left a run whose name is only in the page cache. If a newer
        // run outlived it, replay would skip its keys.
        self.disk.sync()?;
        self.write_frozen()?;
        let mut state = self.state.write();
        if state.active.weight == 0 {
            return Ok(());
        }
        state.frozen = Some(Arc::new(std::mem::take(&mut state.active)));
        drop(state);
        self.write_frozen()
    }

    fn write_frozen(&self) -> io::Result<()> {
        let Some(table) = self.state.read().frozen.clone() else { return Ok(()) };
        let run = table.write(&*self.disk)?;
        let mut state = self.state.write();
        state.push(run);
        state.frozen = None;
        drop(state);
        self.fit_filters()
    }

    pub(super) fn maintain(&self, now: Time) -> io::Result<()> {
        let _maintaining = self.maintaining.lock();
        let is_live = |message| self.is_live(message, now);
        let expired = self.state.read().runs.partition_point(|(run, _)| !is_live(run.header.last));
        self.replace(0..expired, None)?;
        loop {
            let runs = self.state.read().runs();
            // A merge must not be what fills the disk.
            let room = self.disk.free_space()? / 2;
            let Some(chosen) = merge::choose(&runs, self.window, room) else { return Ok(()) };
            let inputs = &runs[chosen.clone()];
            self.state.write().merging = merge::size(inputs);
            let outcome = merge::merge(&*self.disk, inputs, is_live)
                .and_then(|merged| self.replace(chosen, Some(merged)));
            self.state.write().merging = 0;
            outcome?;
        }
    }

    fn replace(&self, old: Range<usize>, new: Option<Run>) -> io::Result<()> {
        let new = new.map(|run| (Arc::new(run), None));
        let removed: Vec<_> = self.state.write().runs.splice(old, new).collect();
        drop(removed);
        self.fit_filters()?;
        self.sweep()
    }

    /// Deletes the key files that are not in use.
    fn sweep(&self) -> io::Result<()> {
        if let Some(_no_flush) = self.flushing.try_lock()
            && let Err(error) = self.disk.remove(FLUSH_DRAFT)
            && error.kind() != io::ErrorKind::NotFound
        {
            return Err(error);
        }
        let state = self.state.read();
        let used: Vec<_> = state.runs.iter().map(|(run, _)| run.header.name()).collect();
        let covered = state.covered.sequence();
        drop(state);
        // A name beyond `covered` may be one that a flush is publishing right now.
        let is_settled = |name: &str| format::parse_name(name).is_some_and(|ids| ids.1 <= covered);
        let mut unused = self.disk.list()?;
        unused.retain(|name| name == MERGE_DRAFT || is_settled(name) && !used.contains(name));
        if !unused.is_empty() {
            // The name of the run that supersedes them must be durable first.
            self.disk.sync()?;
        }
        unused.iter().try_for_each(|name| self.disk.remove(name))
    }

    /// Keeps the smallest filters in memory: each saves one read, whatever its size.
    pub(super) fn fit_filters(&self) -> io::Result<()> {
        let budget = self.filter_budget.lock();
        let mut runs = self.state.read().runs();
        runs.sort_by_key(|run| run.header.filter_size());
        let mut total: u64 = runs.iter().map(|run| run.header.filter_size()).sum();
        // Largest first, so that memory is freed before more is taken.
        for run in runs.iter().rev() {
            let fits = total <= *budget;
            total -= run.header.filter_size();
            let is_loaded = (self.state.read().runs.iter())
                .any(|(other, filter)| Arc::ptr_eq(other, run) && filter.is_some());
            if fits == is_loaded {
                continue;
            }
            let mut filter = if fits { run.read_filter()? } else { None };
            let mut state = self.state.write();
            if let Some(slot) = state.runs.iter_mut().find(|slot| Arc::ptr_eq(&slot.0, run)) {
                std::mem::swap(&mut slot.1, &mut filter);
            }
        }
        Ok(())
    }
}
