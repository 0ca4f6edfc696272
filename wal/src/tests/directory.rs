use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::*;

fn open_at(path: &Path) -> Opened {
    let recovery = Recovery::begin(Arc::new(Directory::lock(path).unwrap()), OPTIONS);
    recovery.and_then(replay).unwrap()
}

#[test]
fn a_directory_has_one_user_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let first = open_at(folder.path());
    let error = Directory::lock(folder.path()).unwrap_err();
    assert!(matches!(error, Error::Locked { .. }));
    assert!(error.to_string().contains(folder.path().to_str().unwrap()));
    drop(first);
    Directory::lock(folder.path()).unwrap();
}

#[test]
fn the_directory_is_private_and_other_files_in_it_are_ignored() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a/data");
    let written = put(&mut open_at(&path).writer, b"body");
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&path), mode(&path.join(Segment::file_name(1)))), (0o700, 0o600));

    fs::create_dir(path.join("history")).unwrap();
    for name in ["admin-token", "2.wal", "0000000002.wal.bak", "wal.tmp"] {
        fs::write(path.join(name), "other").unwrap();
    }
    let opened = open_at(&path);
    assert_eq!(opened.replayed, [written]);
    assert!(opened.log.free_space().unwrap() > 0);
}

#[test]
fn empty_short_and_long_blobs_come_back_from_more_parts_than_one_call_takes() {
    let folder = tempfile::tempdir().unwrap();
    let source = bytes::Bytes::from_iter((0..50_000u32).map(|index| (index % 251) as u8));
    let payloads: Vec<_> =
        (0..1800).map(|index| source.slice(index..index + [0, 100, 33_000][index % 3])).collect();
    let mut batch = Batch::default();
    for (seed, payload) in (0..).zip(&payloads) {
        batch.push_blob(seed, payload.clone());
    }
    let (mark, mut blobs) = open_at(folder.path()).writer.append(&batch).unwrap();

    let opened = open_at(folder.path());
    assert_eq!(opened.writer.last(), mark);
    for (seed, payload) in (0..).zip(&payloads) {
        assert_eq!(opened.log.read_blob(blobs.next(payload.len() as u32), seed).unwrap(), payload);
    }
}

#[test]
fn a_reader_that_races_a_release_gets_the_blob_or_hears_that_it_is_gone() {
    let folder = tempfile::tempdir().unwrap();
    let Opened { mut writer, log, .. } = open_at(folder.path());
    let written: Vec<_> = (0..20).map(|_| put(&mut writer, &[5; 3000]).1).collect();
    std::thread::scope(|scope| {
        let release = scope.spawn(|| log.release_through(u32::MAX).unwrap());
        while !release.is_finished() {
            for &blob in &written {
                match log.read_blob(blob, SEED) {
                    Ok(bytes) => assert_eq!(bytes, vec![5; 3000]),
                    Err(error) => assert!(matches!(error, Error::Released), "{error}"),
                }
            }
        }
    });
    assert!(matches!(log.read_blob(written[18], SEED), Err(Error::Released)));
}
