//! Entries at a fixed width: a start may have to load ten million of them.

use bytes::{Buf, BufMut};

use crate::model::{Cause, Location, MessageId, Time, Wait};
use crate::policy::{Entry, Hold};

const WIDTH: usize = 56;

pub fn encode(entry: &Entry, into: &mut Vec<u8>) {
    let mut bytes = [0; WIDTH];
    let mut out = &mut bytes[..];
    out.put_u64_le(entry.message.sequence());
    out.put_u32_le(entry.message.tag());
    out.put_u32_le(entry.blob.segment);
    out.put_u32_le(entry.blob.offset);
    out.put_u32_le(entry.blob.len);
    out.put_u64_le(entry.key);
    out.put_u64_le(entry.due.millis());
    out.put_u64_le(entry.since.millis());
    out.put_u16_le(entry.attempts);
    out.put_u16_le(entry.spent);
    out.put_u16_le(entry.cause.0);
    out.put_u8(entry.wait as u8);
    out.put_u8(entry.hold.lasting());
    into.extend_from_slice(&bytes);
}

pub fn decode(frame: &[u8]) -> Option<impl Iterator<Item = Entry>> {
    let (entries, rest) = frame.as_chunks::<WIDTH>();
    let is_known = |bytes: &[u8; WIDTH]| usize::from(bytes[WIDTH - 2]) < Wait::ALL.len();
    (rest.is_empty() && entries.iter().all(is_known)).then(|| entries.iter().map(entry))
}

fn entry(bytes: &[u8; WIDTH]) -> Entry {
    let mut bytes = &bytes[..];
    Entry {
        message: MessageId::new(bytes.get_u64_le(), bytes.get_u32_le()),
        blob: Location {
            segment: bytes.get_u32_le(),
            offset: bytes.get_u32_le(),
            len: bytes.get_u32_le(),
        },
        key: bytes.get_u64_le(),
        due: Time::from_millis(bytes.get_u64_le()),
        since: Time::from_millis(bytes.get_u64_le()),
        attempts: bytes.get_u16_le(),
        spent: bytes.get_u16_le(),
        cause: Cause(bytes.get_u16_le()),
        wait: Wait::ALL[usize::from(bytes.get_u8())],
        hold: Hold::restored(bytes.get_u8()),
    }
}
