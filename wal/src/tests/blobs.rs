use super::*;

#[test]
fn a_blob_is_read_only_with_its_own_seed_place_and_length() {
    let (_, opened, written) = filled(2, 10);
    let blob = written[0].1;
    for (wrong, seed) in [
        (blob, SEED + 1),
        (BlobRef { len: 9, ..blob }, SEED),
        (BlobRef { len: u32::MAX, ..blob }, SEED),
        (BlobRef { offset: blob.offset + 1, ..blob }, SEED),
    ] {
        assert!(matches!(opened.log.read_blob(wrong, seed), Err(Error::BadBlob)));
        assert!(matches!(opened.log.erase_blobs(&[(wrong, seed)]), Err(Error::BadBlob)));
    }
    assert_eq!(opened.log.read_blob(blob, SEED).unwrap(), vec![1; 10]);
}

#[test]
fn erasure_leaves_only_zeros_and_may_be_repeated() {
    let (disk, opened, written) = filled(5, 1000);
    opened.log.release_through(1).unwrap();
    let blob = written[4].1;
    for _ in 0..2 {
        opened.log.erase_blobs(&[(blob, SEED), (written[0].1, SEED)]).unwrap();
    }
    disk.lose_power();
    assert_eq!(bytes_of(&disk, 2)[blob.offset as usize + 17..], [0; 1004]);
    let opened = open(&disk);
    assert_eq!(opened.replayed, written[3..]);
    assert!(matches!(opened.log.read_blob(blob, SEED), Err(Error::Erased)));
    assert!(matches!(opened.log.read_blob(written[0].1, SEED), Err(Error::Released)));
    assert_eq!(opened.log.read_blob(written[3].1, SEED).unwrap(), vec![4; 1000]);
}

#[test]
fn a_damaged_frame_does_not_shield_its_payload_from_erasure() {
    let (disk, opened, written) = filled(1, 10);
    let blob = written[0].1;
    flip(&disk, 1, blob.offset);
    opened.log.erase_blobs(&[(blob, SEED)]).unwrap();
    assert!(bytes_of(&disk, 1).ends_with(&[0; 10]));
}

#[test]
fn a_cleared_batch_holds_on_to_no_large_buffer() {
    let body = bytes::Bytes::from(vec![7; 1 << 20]);
    let mut batch = Batch::default();
    batch.records.resize(8 << 20, 0);
    batch.push_blob(SEED, body.clone());
    assert!(!body.is_unique(), "a large payload is shared, not copied");
    batch.clear();
    assert!(body.is_unique() && batch.is_empty());
    assert!(batch.records.capacity() <= 1 << 20);
}
