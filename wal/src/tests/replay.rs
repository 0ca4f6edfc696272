use super::*;

#[test]
fn a_new_log_is_made_only_by_finish_and_starts_with_an_empty_batch() {
    let disk = SimDisk::new(0);
    let mut recovery = begin(&disk).unwrap();
    assert!(recovery.next().unwrap().is_none());
    assert!(!recovery.start_after(Mark::default()).unwrap());
    assert!(disk.list().unwrap().is_empty());
    let first = recovery.finish().unwrap().0.last();
    assert_eq!((first.segment, first.sequence), (1, 1));
    assert_eq!(open(&disk).writer.last(), first);
}

#[test]
fn replay_goes_on_after_any_mark() {
    let (disk, _, written) = filled(8, 1000);
    for (index, &(mark, _)) in written.iter().enumerate() {
        let mut recovery = begin(&disk).unwrap();
        assert!(recovery.start_after(mark).unwrap());
        let opened = replay(recovery).unwrap();
        assert_eq!(opened.replayed, written[index + 1..]);
        assert_eq!(opened.writer.last(), written[7].0);
    }
}

#[test]
fn a_mark_that_the_log_does_not_hold_leaves_the_position_alone() {
    let (disk, _, written) = filled(5, 1000);
    let mark = written[3].0;
    let mut recovery = begin(&disk).unwrap();
    assert!(recovery.start_after(written[0].0).unwrap());
    for wrong in [
        Mark { segment: 9, ..mark },
        Mark { segment: 0, ..mark },
        Mark { offset: u32::MAX, ..mark },
        Mark { sequence: 1, ..mark },
        Mark { checksum: 0, ..mark },
    ] {
        assert!(!recovery.start_after(wrong).unwrap());
    }
    assert_eq!(replay(recovery).unwrap().replayed, written[1..]);
}

#[test]
fn marks_differ_for_good_once_two_copies_have_diverged() {
    let [(disk, ours), (_, theirs)] = [b"left", b"righ"].map(|payload| {
        let (disk, mut opened, _) = filled(1, 10);
        put(&mut opened.writer, payload);
        (disk, put(&mut opened.writer, b"the same again").0)
    });
    assert_eq!(Mark { checksum: ours.checksum, ..theirs }, ours);
    assert!(!begin(&disk).unwrap().start_after(theirs).unwrap());
}

#[test]
fn of_released_batches_only_the_very_last_is_a_place_to_start() {
    let (disk, opened, written) = filled(5, 1000);
    opened.log.release_through(1).unwrap();
    let mut recovery = begin(&disk).unwrap();
    assert!(!recovery.start_after(written[1].0).unwrap());
    assert!(recovery.start_after(written[2].0).unwrap());
    assert_eq!(replay(recovery).unwrap().replayed, written[3..]);
}

#[test]
fn many_tiny_batches_are_replayed_in_few_reads() {
    let disk = SimDisk::new(0);
    let options = Options { segment_size: 1 << 20, ..OPTIONS };
    let reopen = || replay(Recovery::begin(Arc::new(disk.clone()), options).unwrap()).unwrap();
    let mut writer = reopen().writer;
    let written: Vec<_> = (0..2000).map(|_| put(&mut writer, b"x")).collect();
    let before = disk.steps();
    assert_eq!(reopen().replayed, written);
    assert!(disk.steps() - before < 30);
}

#[test]
fn a_scan_follows_the_writer_to_the_end_of_its_segment() {
    let (_, mut opened, written) = filled(1, 1000);
    let mut scan = opened.log.scan(1).unwrap();
    let mut next = || scan.next().unwrap().map(|stored| stored.mark);
    assert_eq!(next().unwrap().sequence, 1);
    assert_eq!([next(), next()], [Some(written[0].0), None]);
    let same_segment = put(&mut opened.writer, &[0; 1000]).0;
    put(&mut opened.writer, &[0; 3000]);
    assert_eq!([next(), next()], [Some(same_segment), None]);
}

#[test]
fn a_segment_size_out_of_range_is_refused() {
    for segment_size in [4095, (1 << 30) + 1] {
        let begun = Recovery::begin(Arc::new(SimDisk::new(0)), Options { segment_size, seed: 0 });
        assert!(matches!(begun, Err(Error::SegmentSize { .. })));
    }
}
