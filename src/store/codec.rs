//! The one module that knows bincode.

use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use serde::{Deserialize, Serialize};

use super::Error;
use crate::model::{Location, Record};

/// No stored value is nearly this large; without a limit, a bad length would be allocated.
const LIMIT: usize = 64 << 20;
const CONFIG: Configuration<LittleEndian, Varint, Limit<LIMIT>> =
    bincode::config::standard().with_limit();

pub fn encode(value: &impl Serialize, into: &mut Vec<u8>) {
    bincode::serde::encode_into_std_write(value, into, CONFIG).expect("writing to memory works");
}

/// Takes one value from the front of `bytes`.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Option<T> {
    let (value, used) = bincode::serde::borrow_decode_from_slice(bytes, CONFIG).ok()?;
    *bytes = &bytes[used..];
    Some(value)
}

/// The records of a batch, with the places of their blobs filled in.
pub fn records<'a>(batch: wal::Stored<'a>) -> impl Iterator<Item = Result<Record, Error>> + 'a {
    let wal::Stored { mark, records: mut rest, mut blobs } = batch;
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let Some(mut record) = decode::<Record>(&mut rest).filter(
            |record| !matches!(record, Record::Released { through } if *through >= mark.segment),
        ) else {
            rest = &[];
            return Some(Err(Error::UnknownRecord { segment: mark.segment, offset: mark.offset }));
        };
        locate(&mut record, &mut blobs);
        Some(Ok(record))
    })
}

/// Shows `visit` the records that the segment has so far.
pub fn each_record(
    log: &wal::Log,
    segment: u32,
    mut visit: impl FnMut(Record) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut scan = log.scan(segment)?;
    while let Some(batch) = scan.next()? {
        records(batch).try_for_each(|record| visit(record?))?;
    }
    Ok(())
}

pub fn locate(record: &mut Record, blobs: &mut wal::Blobs) {
    if let Some((_, location)) = record.blob_mut() {
        let wal::BlobRef { segment, offset, len } = blobs.next(location.len);
        *location = Location { segment, offset, len };
    }
}

pub fn blob_ref(Location { segment, offset, len }: Location) -> wal::BlobRef {
    wal::BlobRef { segment, offset, len }
}
