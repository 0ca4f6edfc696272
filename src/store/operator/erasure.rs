//! Erasure: log the intent, overwrite every copy, log the end. A start finishes an open one.

use bytes::Bytes;

use super::{Desk, Operator};
use crate::model::{DeliveryId, Erasure, MessageId, Record};
use crate::policy::Lane;
use crate::store::{Error, MessageRow, codec};

impl Operator {
    /// Cancels the messages' deliveries and erases their bytes, those of their replays too.
    pub fn erase(&self, desk: &mut impl Desk, messages: &[MessageId]) -> Result<(), Error> {
        let _copying = self.copying.lock();
        self.finish_erasure(desk)?;
        let rows = self.with_replays(desk, messages)?;
        let deliveries = rows.iter().flat_map(|row| {
            row.deliveries
                .iter()
                .map(|to| DeliveryId { message: row.id, destination: to.destination })
        });
        desk.steer(Lane::end_by_hand, &deliveries.collect::<Vec<_>>())?;

        // Asked again, as attempts may have left responses until their deliveries ended.
        let rows = self.with_replays(desk, messages)?;
        let erasure = Erasure {
            messages: rows.iter().map(|row| row.id).collect(),
            blobs: rows.iter().flat_map(|row| row.blobs().map(|blob| (row.id, blob))).collect(),
        };
        desk.append(vec![(Record::Erasing(erasure), Bytes::new())])?;
        self.finish_erasure(desk)
    }

    fn with_replays(
        &self,
        desk: &mut impl Desk,
        messages: &[MessageId],
    ) -> Result<Vec<MessageRow>, Error> {
        self.catch_up(desk)?;
        let mut rows = self.history.messages(messages.iter().copied())?;
        let replays: Vec<_> = rows.iter().flat_map(|row| row.replays.iter().copied()).collect();
        rows.extend(self.history.messages(replays)?);
        Ok(rows)
    }

    /// Finishes an erasure that a crash or a full disk has left open.
    pub fn resume_erasure(&self, desk: &mut impl Desk) -> Result<(), Error> {
        if desk.state(|state| state.erasing.is_none()) {
            return Ok(());
        }
        let _copying = self.copying.lock();
        self.finish_erasure(desk)
    }

    fn finish_erasure(&self, desk: &mut impl Desk) -> Result<(), Error> {
        let Some(erasure) = desk.state(|state| state.erasing.clone()) else { return Ok(()) };
        overwrite(&*self.disk, &self.log, &erasure)?;
        desk.append(vec![(Record::Erased, Bytes::new())])
    }
}

pub(in crate::store) fn overwrite(
    disk: &dyn wal::Disk,
    log: &wal::Log,
    erasure: &Erasure,
) -> Result<(), Error> {
    let blobs =
        erasure.blobs.iter().map(|&(message, blob)| (codec::blob_ref(blob), message.sequence()));
    log.erase_blobs(&blobs.collect::<Vec<_>>())?;
    // The remains of a torn write may be those of a copy.
    let failed = Error::files("remove the remains of a torn write");
    for name in disk.list().map_err(&failed)?.iter().filter(|name| name.ends_with(".torn")) {
        disk.remove(name).map_err(&failed)?;
    }
    disk.sync().map_err(failed)
}
