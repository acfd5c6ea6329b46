use std::{
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
};

use crate::*;

fn sample() -> Snapshot {
    let mut snapshot = Snapshot::default();
    let long = [&b"d/"[..], &[0xfe; 200]].concat();
    snapshot.add("", EntryKind::Directory).modify_time = time(1_600_000_000, 500_000_000);
    snapshot.add("d", EntryKind::Directory).modify_time = time(-86_400, 0);
    snapshot.add_file(&long, 6, &[(0, b"one"), (3, b"two")]).modify_time = time(-2, 750_000_000);
    snapshot.add_file("empty", 0, &[]).modify_time = time(1_700_000_000, 123_456_789);
    snapshot.add_file([b'g'; 150], 3 << 20, &[(5, b"a"), (700, b"b"), (1 << 20, &[7; 1000]), ((3 << 20) - 1, b"z")]);
    let hard = snapshot.add_file("hard", 6, &[]);
    (hard.hard_link_to, hard.modify_time) = (long, time(-2, 750_000_000));
    snapshot.add_file("hole", 4 << 20, &[]);
    snapshot.add_file("small-gap", 9, &[(4, b"x")]);
    snapshot.add("soft", EntryKind::SymbolicLink).link_target = b"../t\xff".repeat(40);
    snapshot.add_file(b"tail\xff", 4 << 20, &[(0, b"start")]).mode = 0o4711;
    snapshot
}

#[test]
fn gnu_tar_and_python_extract_an_export_exactly() {
    const PYTHON: &str = "python3 -c 'import tarfile; tarfile.open(\"../archive\", errorlevel=2).extractall()'";
    let snapshot = sample();
    assert!(snapshot.export(Compression::Unspecified).len() < 32 << 10, "its 11 MiB of holes are left out");
    for (compression, command) in [
        (Compression::Unspecified, "tar -xpf ../archive"),
        (Compression::Gzip, "LC_ALL=C tar -xpzf ../archive"),
        (Compression::Gzip, PYTHON),
    ] {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("archive"), snapshot.export(compression)).unwrap();
        run(folder.path(), "bash", &format!("mkdir out && cd out && {command}"));
        let place = |path: &[u8]| folder.path().join("out").join(OsStr::from_bytes(path));
        for entry in &snapshot.entries {
            let path = place(&entry.path);
            let mut expected = entry.modify_time.unwrap();
            let found = fs::symlink_metadata(&path).unwrap();
            if entry.kind() == EntryKind::SymbolicLink {
                assert_eq!(fs::read_link(&path).unwrap().as_os_str().as_bytes(), entry.link_target);
                continue;
            }
            if command == PYTHON && expected.nanos == 123_456_789 {
                // Python holds a time in a float, and this is the nearest.
                expected.nanos = 123_456_716;
            }
            let facts = (found.mode() & 0o7777, time(found.mtime(), found.mtime_nsec() as i32));
            assert_eq!(facts, (entry.mode, Some(expected)), "{command}: {path:?}");
            if !entry.hard_link_to.is_empty() {
                assert_eq!(found.ino(), fs::metadata(place(&entry.hard_link_to)).unwrap().ino());
            } else if entry.kind() == EntryKind::File {
                assert!(fs::read(&path).unwrap() == snapshot.content(&entry.path), "{command}: {path:?}");
            }
        }
    }
}

#[test]
fn large_owners_and_sizes_reach_both_programs() {
    let folder = tempfile::tempdir().unwrap();
    for size in [9_u64 << 30, 10 << 30] {
        let mut snapshot = Snapshot::default();
        snapshot.add("", EntryKind::Directory);
        let big = snapshot.add_file("big", size, &[]);
        big.extents =
            (0..9 << 8).map(|index| Extent { offset: index << 22, size: 1 << 22, hash: vec![0; 32] }).collect();
        (big.user_id, big.group_id) = (4_000_000_000, 3_000_000);
        // The data is all zeros, so lengthening the file stands in for it and for the end marker.
        let file = fs::File::create(folder.path().join("archive")).unwrap();
        let mut writer = Writer::new(&file, Compression::Unspecified).unwrap();
        snapshot.entries.iter().for_each(|entry| writer.entry(entry).unwrap());
        file.set_len(file.metadata().unwrap().len() + (9 << 30) + 1024).unwrap();

        let by_tar =
            run(folder.path(), "bash", "set -o pipefail; tar -tvf archive | awk 'NR > 1 { print $2, $3, $6 }'");
        let script =
            "import tarfile\nfor m in list(tarfile.open('archive'))[1:]: print(f'{m.uid}/{m.gid}', m.size, m.name)";
        for listed in [by_tar, run(folder.path(), "python3", script)] {
            assert_eq!(String::from_utf8(listed).unwrap(), format!("4000000000/3000000 {size} ./big\n"));
        }
    }
}

#[test]
fn a_dropped_writer_leaves_no_whole_archive() {
    for compression in COMPRESSIONS {
        let mut archive = Vec::new();
        Writer::new(&mut archive, compression).unwrap().entry(&sample().entries[0]).unwrap();
        assert!(matches!(
            Snapshot::import(&archive, &ReadOptions { compression, ..options() }),
            Err(Error::Invalid(_))
        ));
        if compression == Compression::Gzip {
            assert!(std::io::copy(&mut flate2::read::GzDecoder::new(&archive[..]), &mut std::io::sink()).is_err());
        }
    }
}

#[test]
fn chunks_must_match_the_extents() {
    let snapshot = sample();
    let mut writer = Writer::new(Vec::new(), Compression::Unspecified).unwrap();
    snapshot.entries[..3].iter().for_each(|entry| writer.entry(entry).unwrap());
    assert!(writer.data(b"four").is_err());
    writer.data(b"one").unwrap();
    assert!(writer.entry(&snapshot.entries[3]).is_err());
    assert!(writer.finish().is_err());
}
