//! Replay: new deliveries of a stored message. It gets a fresh copy at the log's end, under an id
//! of its own, so that no pointer into an old segment is ever made anew.

use bytes::Bytes;

use super::{Desk, Operator};
use crate::model::{DestinationId, Fingerprint, MessageId};
use crate::store::{Draft, Error, Head, MessageRow, Payload, Receipts};

const BATCH_BYTES: usize = 4 << 20;

impl Operator {
    /// The first whole blob among the rows of a message and of its replays.
    pub fn payload<'a>(
        &self,
        rows: impl IntoIterator<Item = &'a MessageRow>,
    ) -> Result<Option<Bytes>, Error> {
        rows.into_iter().find_map(|row| row.read_blob(&self.log).transpose()).transpose()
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
            let blob = match row.read_blob(&self.log)? {
                None => self.payload(&self.history.messages(row.replays.iter().copied())?)?,
                own => own,
            };
            let Some(blob) = blob.filter(|_| !row.erased) else { continue };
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
