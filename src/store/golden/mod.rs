//! Files that pin version 1 of the store's encodings. If one of these tests fails, stores that
//! exist no longer open: mend the code, and leave the files alone. `WRITE_GOLDEN=1` writes them
//! anew, which is right only for an encoding that no release has used.

use wal::sim::SimDisk;

use super::{Head, Mark, Payload, Snapshot, checkpoint, codec};
use crate::model::{
    Accepted, Attempt, Cause, Change, CircuitState, DestinationId, Erasure, Fingerprint, Location,
    MessageId, Next, Outcome, Record, Stamp, Time, Transition, Wait,
};

const NOW: Time = Time::from_millis(1_800_000_000_000);
const CI: DestinationId = DestinationId(0x0123_4567_89ab_cdef);

/// The file's bytes, which must be the ones that we write.
fn pinned(name: &str, written: &[u8]) -> Vec<u8> {
    let path = format!("{}/src/store/golden/{name}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("WRITE_GOLDEN").is_some() {
        std::fs::write(&path, written).unwrap();
    }
    let golden = std::fs::read(path).unwrap();
    assert_eq!(written, golden, "the encoding of {name} has changed");
    golden
}

fn message(number: u64) -> MessageId {
    MessageId::new((NOW.millis() << 20) + number, 0xfeed_beef)
}

fn accepted(number: u64) -> Accepted {
    Accepted {
        id: message(number),
        source: "github".into(),
        kind: Some("push".into()),
        tenant: Some("acme".into()),
        key: 77,
        not_before: Some(Time::from_millis(NOW.millis() + 5)),
        destinations: [DestinationId(2), CI].into_iter().collect(),
        failed: (number == 3).then_some(CI).into_iter().collect(),
        fingerprint: Some(Fingerprint { key: *b"0123456789abcdef", body: 300 }),
        replay_of: (number == 5).then(|| message(1)),
        blob: Location { len: 1000, ..Location::default() },
    }
}

fn attempt(number: u64, cause: u16, outcome: Outcome, next: Next) -> Transition {
    Transition::Attempted(Attempt {
        message: message(number),
        number: 3,
        cause: Cause(cause),
        outcome,
        counts: outcome == Outcome::Retryable,
        duration_ms: 250,
        next,
        response: Location { len: 12, ..Location::default() },
    })
}

/// Every variant of every enum that a record can hold.
fn records() -> Vec<Record> {
    let retry = |wait| Next::Retry { due: Time::from_millis(NOW.millis() + 9000), wait };
    let transitions = [
        attempt(1, 200, Outcome::Delivered, Next::Completed),
        attempt(2, 400, Outcome::Permanent, Next::Failed),
        attempt(3, 1, Outcome::Retryable, retry(Wait::Schedule)),
        attempt(3, 500, Outcome::Retryable, retry(Wait::Backoff)),
        Transition::Circuit(CircuitState::Closed),
        Transition::Circuit(CircuitState::Open { until: NOW, cooldown_ms: 10_000 }),
        attempt(4, 429, Outcome::Retryable, retry(Wait::RetryAfter)),
        Transition::Abandoned { message: message(5), cause: Cause::EXPIRED },
        Transition::Redriven { message: message(5) },
        Transition::Discarded { message: message(6) },
        Transition::Paused(true),
        Transition::Held(Time::from_millis(NOW.millis() + 60_000)),
        Transition::Cancelled { message: message(1), cause: Cause::CANCELLED },
        Transition::Hastened { message: message(5) },
        Transition::Debounced { message: message(6), due: NOW },
        Transition::Leased { message: message(6), until: NOW },
        Transition::Counted { period_ms: 1000 },
    ];
    let change = |(revision, transition)| Change { destination: CI, revision, at: NOW, transition };
    let changes: Vec<_> = (1..).zip(transitions).map(change).collect();
    let mut records = vec![Record::Stamp(Stamp { now: NOW, skew_ms: -3 })];
    records.push(Record::Accepted(Accepted { id: message(0), ..Accepted::default() }));
    records.extend((1..=5).map(|number| Record::Accepted(accepted(number))));
    records.extend(changes.iter().cloned().map(Record::Changed));
    records.extend([
        Record::Duplicate,
        Record::Set { key: "kept".into(), value: Some("välue".into()) },
        Record::Set { key: "gone".into(), value: None },
        Record::Moved(accepted(2)),
        Record::Recalled(changes[1].clone()),
        Record::Released { through: 6 },
        Record::Erased,
        Record::Erasing(Erasure {
            messages: vec![message(1)],
            blobs: vec![(message(1), Location { segment: 7, offset: 4000, len: 1000 })],
        }),
    ]);
    records
}

#[test]
fn records_are_encoded_as_in_version_1() {
    let mut written = Vec::new();
    records().iter().for_each(|record| codec::encode(record, &mut written));
    let mut golden = &pinned("v1.records", &written)[..];
    let read: Vec<Record> = std::iter::from_fn(|| codec::decode(&mut golden)).collect();
    assert_eq!(read, records());
}

#[test]
fn a_payload_is_encoded_as_in_version_1() {
    let head = Head {
        source: "api",
        kind: Some("order.paid"),
        tenant: Some("acme"),
        key: None,
        url: Some("https://example.com/hook"),
        idempotency_key: Some("once"),
        correlation_id: Some("trace"),
        destination: Some("ci"),
        replay_of: Some(message(1)),
        label_failure: Some("no such key"),
        filter_failures: "reasons",
    };
    let headers: [(&str, &[u8]); 2] = [("content-type", b"text/plain"), ("x-raw", b"a:\xff")];
    let body = &b"\nbody\0\r\n"[..];
    let golden = pinned("v1.payload", &Payload::encode(&head, headers.into_iter(), body));
    let read = Payload::decode(&golden).unwrap();
    assert_eq!((read.head, read.body), (head, body));
    assert!(read.headers().eq(headers.map(|(name, value)| (name.as_bytes(), value))));
}

#[test]
fn a_checkpoint_is_encoded_as_in_version_1() {
    let mut snapshot = Snapshot::default();
    for (index, mut record) in (0..).zip(records()) {
        if let Some((_, blob)) = record.blob_mut() {
            (blob.segment, blob.offset) = (7, 2000 * index);
        }
        snapshot.replay(Mark { segment: 7, offset: 56, sequence: 900, checksum: 0xabcd }, &record);
    }
    let disk = SimDisk::new(0);
    let name = checkpoint::publish(&disk, &snapshot, message(4)).unwrap().name;
    assert_eq!(name, "00000000000000000900.checkpoint");
    let golden = pinned("v1.checkpoint", &disk.contents(&name).unwrap());

    disk.set_contents("golden", golden);
    let reader = checkpoint::Reader::open(&disk, "golden").unwrap();
    assert_eq!(reader.header.keys_covered, message(4));
    let read = reader.load().unwrap();
    assert_eq!((&read.state, read.lanes.len()), (&snapshot.state, 2));
    for (id, lane) in &snapshot.lanes {
        assert_eq!(read.lanes[id].posture, lane.posture);
        assert!(read.lanes[id].pending.iter().eq(lane.pending.iter()));
        assert!(read.lanes[id].dead.iter().eq(lane.dead.iter()));
    }
}
