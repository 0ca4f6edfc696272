//! Opening a log: replaying it, and telling a torn write from damage.
//!
//! It all rests on one rule of the writer: a batch is never written before the one before it is
//! synced. So only the last can be torn, and a fault in front of a valid header is damage.

use std::sync::Arc;

use crate::batch::Head;
use crate::disk::{Handle, list_names, sync_names};
use crate::log::Entry;
use crate::reader::{Reader, Rest};
use crate::segment::{HEADER_LEN, Header};
use crate::{Batch, Disk, Error, Log, Mark, Options, Result, Segment, Stored, TornTail, Writer};

/// Changes nothing on disk until [`Recovery::finish`].
pub struct Recovery {
    log: Log,
    options: Options,
    newest: u32,
    /// `None` for a new log.
    reader: Option<Reader>,
    /// What follows the last batch, once replay has got there.
    end: Option<Rest>,
}

impl Recovery {
    /// Checks that the segments are of a known version and that each continues the one before.
    pub fn begin(disk: Arc<dyn Disk>, options: Options) -> Result<Self> {
        options.check()?;
        let log = Log::new(disk);
        let names = list_names(log.disk())?;
        let mut numbers: Vec<_> =
            names.iter().filter_map(|name| Segment::number_in(name)).collect();
        numbers.sort_unstable();

        let mut before: Option<Reader> = None;
        for (index, &number) in numbers.iter().enumerate() {
            let file = Handle::open(log.disk(), &Segment::file_name(number))?;
            let size = file.size()?;
            let (header, sealed) = Header::read(&file, number, size)?;
            if let Some(before) = &mut before
                && before.find(header.previous)?.is_none()
            {
                let reason = "the batch that the next segment continues from is not there";
                return Err(before.file.damaged(header.previous.offset, reason));
            }
            if numbers.get(index + 1).map_or(sealed, |&next| next != number + 1) {
                return Err(log.missing(number.saturating_add(1)));
            }
            log.push(Entry { header, size });
            before = Some(Reader::new(file, header, size));
        }
        let reader = numbers.first().map(|&oldest| log.reader(oldest)).transpose()?;
        Ok(Self { log, options, newest: numbers.last().copied().unwrap_or(0), reader, end: None })
    }

    pub fn log(&self) -> Log {
        self.log.clone()
    }

    /// Makes replay go on after the batch that `mark` names. Returns false, and stays where it
    /// was, unless the log holds that batch or its oldest segment continues straight from it.
    pub fn start_after(&mut self, mark: Mark) -> Result<bool> {
        let Some(reader) = self.log.reader_after(mark)? else { return Ok(false) };
        (self.reader, self.end) = (Some(reader), None);
        Ok(true)
    }

    /// The next batch. A torn one is never returned.
    #[expect(clippy::should_implement_trait, reason = "a batch borrows from the recovery")]
    pub fn next(&mut self) -> Result<Option<Stored<'_>>> {
        let (Some(reader), None) = (&mut self.reader, self.end) else { return Ok(None) };
        while reader.header.number < self.newest {
            if let Some(head) = reader.peek()? {
                return Ok(Some(reader.take(head)));
            }
            let following = self.log.reader(reader.header.number + 1)?;
            reader.expect_end(Some(&following.header))?;
            *reader = following;
        }
        if let Some(head) = reader.peek()?
            && is_whole(reader, &head)?
        {
            return Ok(Some(reader.take(head)));
        }
        let rest = reader.rest()?;
        if rest == Rest::LaterBatch {
            let reason = "an unreadable batch comes before a valid one";
            return Err(reader.file.damaged(reader.position, reason));
        }
        self.end = Some(rest);
        Ok(None)
    }

    /// Checks whatever was not replayed, cuts a torn tail, and makes all that remains durable.
    pub fn finish(mut self) -> Result<(Writer, Option<TornTail>)> {
        while self.next()?.is_some() {}
        let Self { log, options, reader, end, .. } = self;
        let mut reader = reader.map_or_else(|| create(&log, options), Ok)?;

        let torn = (end == Some(Rest::Noise)).then(|| TornTail::set_aside(log.disk(), &reader));
        let torn = torn.transpose()?;
        reader.limit = reader.position.into();
        reader.file.truncate(reader.limit)?;
        log.set_active_size(reader.limit);

        let mut needs_closing = reader.last == Mark::default();
        if let Some(head) = reader.find(reader.last)? {
            write_back(&reader.file, &head)?;
            // It was synced, so a bad blob in it is damage. Left last, it would be cut next time.
            needs_closing = !reader.blobs_are_sound(&head)?;
        }
        reader.file.sync()?;
        sync_names(log.disk())?;

        let Reader { file, header, position, last, .. } = reader;
        // A crash may have come between the roll and the seal.
        let unsealed = (position == HEADER_LEN && log.entry(last.segment).is_ok())
            .then(|| log.open(last.segment))
            .transpose()?;
        let mut writer = Writer {
            log,
            options,
            file,
            header,
            position,
            zeroed: 0,
            lays_runway: false,
            last,
            unsealed,
        };
        if needs_closing {
            match writer.append(&Batch::default()) {
                Err(Error::Full) if last != Mark::default() => {}
                appended => drop(appended?),
            }
        }
        Ok((writer, torn))
    }
}

/// A batch with a valid header after it was synced; any other has to prove itself.
pub(crate) fn is_whole(reader: &mut Reader, head: &Head) -> Result<bool> {
    Ok(reader.head_at(head.end)?.is_some() || reader.blobs_are_sound(head)?)
}

fn create(log: &Log, options: Options) -> Result<Reader> {
    let header = Header::after(Mark::default(), options.seed);
    let file = header.create(log.disk())?;
    log.push(Entry { header, size: HEADER_LEN.into() });
    Ok(Reader::new(file, header, HEADER_LEN.into()))
}

/// After a failed sync the system keeps the pages but counts them clean; only a write dirties them.
fn write_back(file: &Handle, head: &Head) -> Result<()> {
    let start = head.mark.offset.into();
    match file.copy(start, head.end.into(), file, start) {
        // A copy-on-write file system needs room even for this, and a full one must still start.
        Err(Error::Full) => Ok(()),
        written => written,
    }
}
