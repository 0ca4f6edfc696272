use super::*;
use crate::batch::HEAD_LEN;

/// Checks that only `kept` comes back, and that the log then takes a batch and restarts cleanly.
fn recovers(disk: &SimDisk, kept: &[(Mark, BlobRef)]) -> Option<TornTail> {
    let mut first = open(disk);
    assert_eq!(first.replayed, kept);
    let added = put(&mut first.writer, b"after");
    disk.lose_power();
    let second = open(disk);
    assert_eq!(second.replayed, [kept, &[added]].concat());
    assert_eq!(second.torn, None);
    first.torn
}

#[test]
fn a_last_batch_cut_at_any_byte_is_set_aside_whatever_follows_it() {
    let (whole, _, written) = filled(3, 60);
    let whole = bytes_of(&whole, 1);
    let start = written[2].0.offset as usize;
    for cut in start..whole.len() {
        let mut noise: Vec<u8> = (0..300).map(|i| (i * 151 + cut) as u8).collect();
        noise[0] = !whole[cut];
        for tail in [vec![], vec![0; 300], noise] {
            let disk = SimDisk::new(0);
            let bytes = [&whole[..cut], &tail].concat();
            disk.set_contents(&Segment::file_name(1), bytes.clone());
            let kept = recovers(&disk, &written[..2]).map(|torn| {
                disk.contents(torn.copy.unwrap().file_name().unwrap().to_str().unwrap()).unwrap()
            });
            let rest = &bytes[start..];
            assert_eq!(kept.as_deref(), rest.iter().any(|&byte| byte != 0).then_some(rest));
        }
    }
}

#[test]
fn any_flipped_bit_in_the_last_batch_counts_as_torn() {
    let (_, _, written) = filled(2, 20);
    for offset in written[1].0.offset..written[1].1.end() as u32 {
        let (disk, ..) = filled(2, 20);
        flip(&disk, 1, offset);
        assert_eq!(recovers(&disk, &written[..1]).unwrap().offset, written[1].0.offset);
    }
}

#[test]
fn zeros_after_any_segment_are_a_clean_end() {
    let (disk, opened, written) = filled(7, 1000);
    for segment in opened.log.segments() {
        edit(&disk, segment.number, |bytes| bytes.resize(8192, 0));
    }
    assert_eq!(recovers(&disk, &written), None);
}

#[test]
fn noise_after_the_last_batch_costs_no_batch() {
    let (disk, _, written) = filled(2, 20);
    edit(&disk, 1, |bytes| bytes.extend(b"noise"));
    assert_eq!(
        recovers(&disk, &written).unwrap().to_string(),
        "cut 5 bytes of an unfinished write from sim/0000000001.wal at offset 254; \
         they are kept in sim/0000000001-254-1.torn"
    );
}

#[test]
fn a_second_tear_at_one_place_keeps_the_first_copy() {
    let (disk, ..) = filled(2, 20);
    for noise in [b"one", b"two"] {
        edit(&disk, 1, |bytes| bytes.extend(noise));
        open(&disk);
    }
    assert_eq!(disk.contents("0000000001-254-1.torn").unwrap(), b"one");
    assert_eq!(disk.contents("0000000001-254-2.torn").unwrap(), b"two");
}

#[test]
fn a_torn_first_batch_of_a_segment_falls_back_to_the_segment_before() {
    let (disk, _, written) = filled(4, 1000);
    assert_eq!(written[3].0.segment, 2);
    edit(&disk, 2, |bytes| bytes.truncate(500));
    assert!(recovers(&disk, &written[..3]).is_some());
}

#[test]
fn a_payload_that_imitates_batches_does_not_turn_a_tear_into_damage() {
    let (disk, mut opened, written) = filled(2, 20);
    let last = opened.writer.last();
    // First a header that is right for its very place but for the salt, then a copy of this log.
    let start = written[1].1.end() as u32;
    let place = start + batch_of(b"").size() as u32;
    let other_salt = segment::Header::after(Mark::default(), OPTIONS.seed + 1);
    let imitation = Batch::default().head(&other_salt, place, last);
    let (_, blob) = put(&mut opened.writer, &[&imitation[..], &bytes_of(&disk, 1)].concat());
    assert_eq!(blob.offset + blob::FRAME_LEN as u32, place);

    edit(&disk, 1, |bytes| bytes[start as usize..][..HEAD_LEN].fill(0));
    assert!(recovers(&disk, &written).is_some());
}

#[test]
fn a_synced_batch_with_a_bad_blob_survives_the_cut_of_the_batch_after() {
    let (disk, _, written) = filled(2, 100);
    flip(&disk, 1, written[0].1.offset + 50);
    edit(&disk, 1, |bytes| bytes.truncate(bytes.len() - 1));
    assert!(open(&disk).torn.is_some());
    assert_eq!(recovers(&disk, &written[..1]), None);
}
