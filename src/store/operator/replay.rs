//! Replay: new deliveries of a stored message. It gets a fresh copy at the log's end, under an id
//! of its own, so that no pointer into an old segment is ever made anew.

use bytes::Bytes;

use super::{Desk, Operator};
use crate::model::{DestinationId, Fingerprint, MessageId};
use crate::store::{Draft, Error, Head, MessageRow, Payload, Receipts, codec};

const BATCH_BYTES: usize = 4 << 20;

impl Operator {
    /// The message's blob, from its own row or a replay's. None if it is erased, gone or damaged.
    pub fn payload(&self, row: &MessageRow) -> Result<Option<Bytes>, Error> {
        if let Some(blob) = self.blob(row.id, row.blob)? {
            return Ok(Some(blob));
        }
        for replay in self.history.messages(row.replays.iter().rev().copied())? {
            if let Some(blob) = self.blob(replay.id, replay.blob)? {
                return Ok(Some(blob));
            }
        }
        Ok(None)
    }

    pub fn blob(
        &self,
        message: MessageId,
        location: crate::model::Location,
    ) -> Result<Option<Bytes>, Error> {
        match self.log.read_blob(codec::blob_ref(location), message.sequence()) {
            Err(error @ wal::Error::Io { .. }) => Err(error.into()),
            // Clean-up and repair leave an empty blob in the place of one that they could not read.
            read => Ok(read.ok().filter(|blob| !blob.is_empty())),
        }
    }

    /// Gives a receipt for each message that could be read and has somewhere to go. With `once`,
    /// a message that was replayed under that number before is not replayed again.
    pub fn replay(
        &self,
        desk: &mut impl Desk,
        messages: &[MessageId],
        to: Option<DestinationId>,
        once: Option<u64>,
    ) -> Result<Receipts, Error> {
        let _copying = self.copying.lock();
        self.catch_up(desk)?;
        let (mut receipts, mut drafts, mut bytes) = (Receipts::new(), Vec::new(), 0);
        for row in self.history.messages(messages.iter().copied())? {
            let Some(blob) = self.payload(&row)?.filter(|_| !row.erased) else { continue };
            let Some(mut draft) = draft(desk, &row, &blob, to) else { continue };
            draft.accepted.fingerprint = once.map(|once| fingerprint(once, row.id));
            bytes += draft.blob.len();
            drafts.push(draft);
            if bytes >= BATCH_BYTES {
                receipts.extend(desk.accept(std::mem::take(&mut drafts))?);
                bytes = 0;
            }
        }
        receipts.extend(desk.accept(drafts)?);
        Ok(receipts)
    }
}

fn draft(
    desk: &impl Desk,
    row: &MessageRow,
    blob: &[u8],
    to: Option<DestinationId>,
) -> Option<Draft> {
    let mut payload = Payload::decode(blob)?;
    // A receiver that has seen the sender's key would take the replay for a repeat, and drop it.
    payload.head = Head { replay_of: Some(row.id), idempotency_key: None, ..payload.head };
    desk.route(&payload, to)
}

fn fingerprint(once: u64, message: MessageId) -> Fingerprint {
    let digest = aws_lc_rs::digest::digest(
        &aws_lc_rs::digest::SHA256,
        format!("{once} {message}").as_bytes(),
    );
    Fingerprint { key: *digest.as_ref().first_chunk().expect("SHA-256 is longer"), body: 0 }
}
