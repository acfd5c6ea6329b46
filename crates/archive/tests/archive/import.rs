use crate::*;

#[test]
fn what_gnu_tar_writes_is_read_exactly() {
    let long = "n".repeat(200);
    for (format, has_nanos) in [("gnu", false), ("oldgnu", false), ("pax", true)] {
        let snapshot = Snapshot::of(&shell(&format!(
            "mkdir d; echo one > d/{long}; ln d/{long} hard; ln -s ../{long} soft; echo two > $'\\xff'; mkfifo pipe
             chmod 4711 hard; chmod 700 .; touch -d @-1.25 hard; touch -d @1700000000.123456789 .
             tar -c --format={format} --owner=:2000000 --group=:7 . hard"
        )));
        assert_eq!(snapshot.paths(), ["", "d", &format!("d/{long}"), "hard", "soft", "\\xff"]);
        let top = snapshot.get("");
        let hard = snapshot.get("hard");
        assert_eq!((top.mode, top.modify_time), (0o700, time(1_700_000_000, if has_nanos { 123_456_789 } else { 0 })));
        assert_eq!((hard.mode, hard.modify_time), (0o4711, time(-2, if has_nanos { 750_000_000 } else { 0 })));
        assert_eq!((hard.user_id, hard.group_id, hard.link_group != 0), (2_000_000, 7, true));
        assert_eq!(&Entry { path: b"hard".into(), ..snapshot.get(format!("d/{long}")).clone() }, hard);
        assert_eq!([snapshot.content("hard"), snapshot.content(b"\xff")], [b"one\n", b"two\n"]);
        assert_eq!(snapshot.get("soft").link_target, format!("../{long}").as_bytes());
        assert_eq!(snapshot.skipped, (1, vec![b"pipe".to_vec()]));
    }
}

#[test]
fn the_older_formats_are_read() {
    let name = "n".repeat(90);
    let ustar = Snapshot::of(&shell(&format!("mkdir {name}; echo a > {name}/{name}; tar -c --format=ustar .")));
    assert_eq!(ustar.content(format!("{name}/{name}")), b"a\n");
    assert_eq!(Snapshot::of(&shell("mkdir d; touch d/f; tar -c --format=v7 d")).paths(), ["", "d", "d/f"]);
}

#[test]
fn holes_stay_holes() {
    let name = "s".repeat(150);
    for format in ["gnu", "pax"] {
        let snapshot = Snapshot::of(&shell(&format!(
            "for n in $(seq 60); do printf x | dd of={name} bs=1M seek=$n status=none; done
             truncate -s 20G empty; echo start > tail; truncate -s 9G tail; tar -cS --format={format} ."
        )));
        let mut expected = vec![0; (60 << 20) + 1];
        (1..=60).for_each(|number| expected[number << 20] = b'x');
        assert!(snapshot.content(&name) == expected);
        let facts =
            [&name, "empty", "tail"].map(|path| snapshot.get(path)).map(|e| (e.sparse, e.size, e.extents.len()));
        assert_eq!(facts, [(true, (60 << 20) + 1, 60), (true, 20 << 30, 0), (true, 9 << 30, 1)]);
    }
}

#[test]
fn members_come_in_any_order_and_the_last_of_a_path_wins() {
    let snapshot = Snapshot::of(&python(
        "
archive.fileobj.write(TarInfo.create_pax_global_header({'comment': 'abc', 'uid': '9'}))
add('z', b'old'); add('a/b/d', mtime=8); add('a.b', mode=0o100600); add('.//a/b/c', mtime=5.5, uid=3, gid=4)
add('z', b'new'); add('gone'); add('gone', type=CHRTYPE); add('\\udcff' * 120)",
    ));
    assert_eq!(snapshot.paths(), ["", "a", "a/b", "a/b/c", "a/b/d", "a.b", "z", &"\\xff".repeat(120)]);
    for folder in ["", "a", "a/b"].map(|path| snapshot.get(path)) {
        assert_eq!(
            (folder.mode, folder.modify_time, folder.user_id, folder.group_id),
            (0o755, time(5, 500_000_000), 3, 4)
        );
    }
    assert_eq!((snapshot.content("z"), snapshot.get("z").user_id), (b"new".to_vec(), 0));
    assert_eq!(snapshot.get("a.b").mode, 0o600);
}

#[test]
fn an_archive_of_nothing_is_a_top_folder() {
    let top = Entry { kind: EntryKind::Directory.into(), mode: 0o755, modify_time: time(0, 0), ..Default::default() };
    assert_eq!(Snapshot::of(&python("")).entries, [top]);
}

#[test]
fn a_hard_link_keeps_what_its_target_was() {
    let snapshot = Snapshot::of(&python(
        "
add('a', b'old'); link('b', 'a'); link('c', './b'); add('a', b'new'); link('a', 'a')
add('s', type=SYMTYPE, linkname='/etc'); link('t', 's')
add('p', type=FIFOTYPE)
for n in range(120): link(f'p{n}', 'p')",
    ));
    assert_eq!(snapshot.paths(), ["", "a", "b", "c", "s", "t"]);
    assert_eq!(["a", "b", "c"].map(|path| snapshot.content(path)), [b"new", b"old", b"old"]);
    let [a, b, c, s, t] = ["a", "b", "c", "s", "t"].map(|path| snapshot.get(path).link_group);
    assert!(a == 0 && b == c && s == t && b != s && b != 0 && s != 0);
    assert_eq!(snapshot.get("t").link_target, b"/etc");
    assert_eq!((snapshot.skipped.0, snapshot.skipped.1.len()), (121, 100));
}

#[test]
fn excluded_members_are_neither_kept_nor_counted() {
    let archive = python("add('build/x', b'secret'); add('a.log', b'secret'); link('b.log', 'a.log'); add('k', b'k')");
    let options = ReadOptions { excludes: excludes(&["build/", "*.log"]), most_files: 1, most_bytes: 1, ..options() };
    let snapshot = Snapshot::import(&archive, &options).unwrap();
    assert_eq!(snapshot.paths(), ["", "k"]);
    assert_eq!(Vec::from_iter(snapshot.chunks.into_values()), [b"k"]);
}

#[test]
fn compressed_data_may_come_in_parts() {
    let archive = python("add('a', b'data' * 500)");
    let (one, two) = archive.split_at(700);
    let gzip = |part| {
        let mut bytes = Vec::new();
        std::io::copy(&mut flate2::read::GzEncoder::new(part, Default::default()), &mut bytes).unwrap();
        bytes
    };
    let zstd = [one, two].map(|part| zstd::encode_all(part, 1).unwrap()).concat();
    for (compression, bytes) in
        [(Compression::Gzip, [gzip(one), gzip(two), vec![0; 99]].concat()), (Compression::Zstd, zstd)]
    {
        assert_eq!(
            Snapshot::import(&bytes, &ReadOptions { compression, ..options() }).unwrap().content("a"),
            b"data".repeat(500)
        );
    }
}
