use super::*;

#[test]
fn a_full_disk_refuses_the_whole_batch_and_the_writer_goes_on() {
    // The short batch fits the active segment; the long one needs a new one.
    for len in [200, 3000] {
        for room in 0..batch_of(&vec![9; len]).size().min(300) {
            let (disk, mut opened, mut written) = filled(2, 1000);
            disk.set_capacity(disk.used() + room);
            assert!(matches!(opened.writer.append(&batch_of(&vec![9; len])), Err(Error::Full)));
            assert_eq!(opened.log.size(), disk.used());
            assert_eq!(opened.writer.last(), written[1].0);
            disk.set_capacity(u64::MAX);
            written.push(put(&mut opened.writer, b"resumed"));
            disk.lose_power();
            let reopened = open(&disk);
            assert_eq!((reopened.replayed, reopened.torn), (written, None));
        }
    }
}

#[test]
fn a_full_disk_does_not_stop_a_start_with_a_torn_tail() {
    let (disk, _, written) = filled(2, 1000);
    edit(&disk, 1, |bytes| bytes.truncate(bytes.len() - 1));
    disk.set_capacity(disk.used() + 10);
    let opened = open(&disk);
    assert_eq!(opened.replayed, written[..1]);
    assert_eq!(opened.torn.unwrap().copy, None);
    assert_eq!(disk.list().unwrap(), [Segment::file_name(1)]);
}

#[test]
fn without_a_free_descriptor_the_present_segment_grows() {
    let (disk, mut opened, _) = filled(3, 1000);
    disk.exhaust_descriptors(true);
    assert_eq!(put(&mut opened.writer, &[0; 1000]).0.segment, 1);
    disk.exhaust_descriptors(false);
    assert_eq!(put(&mut opened.writer, b"").0.segment, 2);
}

#[test]
fn a_batch_larger_than_a_segment_gets_one_of_its_own() {
    let (_, mut opened, _) = filled(1, 10);
    assert_eq!(put(&mut opened.writer, &[0; 10_000]).0.segment, 2);
    assert_eq!(put(&mut opened.writer, b"").0.segment, 3);
}

#[test]
fn a_batch_over_the_limit_is_refused_and_the_writer_goes_on() {
    let (_, mut opened, _) = filled(0, 0);
    let (mut batch, body) = (Batch::default(), bytes::Bytes::from(vec![0; 1 << 20]));
    batch.push_blob(SEED, body);
    // Zeroed pages that are never touched cost no memory.
    batch.records = vec![0; (2 << 30) - (1 << 20)];
    assert!(matches!(opened.writer.append(&batch), Err(Error::TooLarge { .. })));
    assert_eq!(put(&mut opened.writer, b"").0.sequence, 2);
}

#[test]
fn release_never_takes_the_active_segment() {
    let (disk, opened, _) = filled(8, 1000);
    opened.log.release_through(u32::MAX).unwrap();
    disk.lose_power();
    assert_eq!(disk.list().unwrap(), [Segment::file_name(3)]);
    assert_eq!(opened.log.segments(), [Segment { number: 3, size: disk.used() }]);
    assert!(matches!(opened.log.scan(2), Err(Error::Released)));
}

#[test]
fn any_failed_sync_of_a_roll_or_a_batch_poisons_the_writer() {
    // The new segment, the directory, the seal, the batch.
    for sync in 0..4 {
        let (disk, mut opened, _) = filled(3, 1000);
        disk.fail_sync_after(sync);
        assert!(matches!(opened.writer.append(&batch_of(&[0; 1000])), Err(Error::Io { .. })));
        assert!(matches!(opened.writer.append(&Batch::default()), Err(Error::Poisoned)));
        assert!(matches!(opened.log.release_through(1), Err(Error::Poisoned)));
    }
}

#[test]
fn an_append_is_one_write_and_one_sync() {
    let (disk, mut opened, _) = filled(1, 10);
    let before = disk.steps();
    put(&mut opened.writer, b"body");
    assert_eq!(disk.steps() - before, 2);
}

#[test]
fn a_refused_batch_does_not_come_back_after_a_power_cut() {
    for seed in 0..20 {
        let disk = SimDisk::new(seed);
        let mut opened = open(&disk);
        let used = disk.used();
        disk.set_capacity(used + 700);
        assert!(matches!(opened.writer.append(&batch_of(&[9; 1000])), Err(Error::Full)));
        disk.lose_power();
        assert_eq!(disk.used(), used, "seed {seed}");
    }
}
