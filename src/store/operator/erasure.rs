//! Erasure: log the intent, overwrite every copy, log the end. A start finishes an open one.

use bytes::Bytes;

use super::{Desk, Operator};
use crate::model::{DeliveryId, Erasure, Location, MessageId, Record};
use crate::policy::Lane;
use crate::store::{Error, codec};

impl Operator {
    /// Cancels the messages' deliveries and erases their bytes, those of their replays too.
    pub fn erase(&self, desk: &mut impl Desk, messages: &[MessageId]) -> Result<(), Error> {
        let _copying = self.copying.lock();
        match self.finish_erasure(desk) {
            // That is about other messages, and has been logged.
            Err(Error::Unerased) => {}
            finished => finished?,
        }
        self.catch_up(desk)?;
        let rows = self.history.with_replays(messages)?;
        let deliveries = rows.iter().flat_map(|row| {
            row.deliveries
                .iter()
                .map(|to| DeliveryId { message: row.id, destination: to.destination })
        });
        desk.steer(Lane::end_by_hand, &deliveries.collect::<Vec<_>>())?;

        // Asked again, as attempts may have left responses until their deliveries ended.
        self.catch_up(desk)?;
        let rows = self.history.with_replays(messages)?;
        let erasure = Erasure {
            messages: rows.iter().map(|row| row.id).collect(),
            blobs: rows.iter().flat_map(|row| row.blobs().map(|blob| (row.id, blob))).collect(),
        };
        desk.append(vec![(Record::Erasing(erasure), Bytes::new())])?;
        self.finish_erasure(desk)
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
        let missed = overwrite(&*self.disk, &self.log, &erasure)?;
        // It ends even so: trying again cannot help, and it would block every later erasure.
        desk.append(vec![(Record::Erased, Bytes::new())])?;
        for message in &missed {
            tracing::error!("erasing {message}: {}", Error::Unerased);
        }
        if missed.is_empty() { Ok(()) } else { Err(Error::Unerased) }
    }
}

/// Gives the messages with a blob whose frame is too damaged to be sure that it is theirs.
pub(in crate::store) fn overwrite(
    disk: &dyn wal::Disk,
    log: &wal::Log,
    erasure: &Erasure,
) -> Result<Vec<MessageId>, Error> {
    let missed = overwrite_blobs(log, &erasure.blobs)?;
    // The remains of a torn write may be those of a copy.
    let failed = Error::files("remove the remains of a torn write");
    for name in disk.list().map_err(&failed)?.iter().filter(|name| name.ends_with(".torn")) {
        disk.remove(name).map_err(&failed)?;
    }
    disk.sync().map_err(failed)?;
    Ok(missed)
}

/// One bad frame stops a whole call, so halving finds the bad ones and erases the rest.
fn overwrite_blobs(
    log: &wal::Log,
    blobs: &[(MessageId, Location)],
) -> Result<Vec<MessageId>, Error> {
    let seeded = blobs.iter().map(|&(message, blob)| (codec::blob_ref(blob), message.sequence()));
    match (log.erase_blobs(&seeded.collect::<Vec<_>>()), blobs) {
        (Err(wal::Error::BadBlob), &[(message, _)]) => Ok(vec![message]),
        (Err(wal::Error::BadBlob), _) => {
            let (left, right) = blobs.split_at(blobs.len() / 2);
            Ok([overwrite_blobs(log, left)?, overwrite_blobs(log, right)?].concat())
        }
        (erased, _) => Ok(erased.map(|()| Vec::new())?),
    }
}
