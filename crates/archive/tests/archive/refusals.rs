use std::io::{self, Read};

use crate::*;

#[track_caller]
fn assert_invalid(archive: &[u8], options: &ReadOptions, expected: &str) {
    match Snapshot::import(archive, options) {
        Err(Error::Invalid(message)) => assert!(message.contains(expected) && !message.contains("secret"), "{message}"),
        other => panic!("expected `{expected}`, got {:?}", other.map(|snapshot| snapshot.paths())),
    }
}

#[test]
fn a_bad_member_is_named_by_its_number_alone() {
    let options = ReadOptions { excludes: excludes(&["*.log"]), ..options() };
    for (script, expected) in [
        ("add('a'); add('/secret.log')", "name of member 2 of the archive is absolute"),
        ("add('a/../secret.log')", "name of member 1 of the archive has `..`"),
        ("link('a.log', '../secret')", "hard link target of member 1 of the archive has `..`"),
        ("link('a', '/secret')", "hard link target of member 1 of the archive is absolute"),
        ("add('secret/a/b'); add('secret')", "member 1 of the archive lies under a file"),
        ("add('secret', type=SYMTYPE, linkname='/'); add('secret/a')", "member 2 of the archive lies under"),
        ("link('a', 'secret'); add('secret')", "not to an earlier file"),
        ("link('secret', 'secret')", "not to an earlier file"),
        ("add('secret', type=DIRTYPE); link('a', 'secret')", "not to an earlier file"),
        ("add('secret.log'); link('a', 'secret.log')", "exclude both"),
        ("add('.')", "top folder's name"),
        ("add('secret', type=SYMTYPE)", "symbolic link to nothing"),
        ("add('secret', uid=2**32)", "32 bits"),
        ("archive.format = GNU_FORMAT; add('secret', gid=-1)", "32 bits"),
        ("add('secret', type=b'M')", "kind that is not supported"),
        ("add('a', pax_headers={'mtime': 'secret'})", "malformed pax header"),
        ("add('x', b'secret path=b\\n', type=XHDTYPE); add('a')", "malformed pax header"),
        ("add('a'); add('x', b'9 path=b\\n', type=XHDTYPE)", "member 2 of the archive has a damaged header"),
        ("add('a', pax_headers={'comment': 'secret' * 200000})", "over 1 MiB"),
        ("sparse(b'2\\n4\\n1\\n0\\n1\\n', 9, b'ab')", "sparse map"),
        ("sparse(b'1\\n8\\n2\\n', 9, b'ab')", "sparse map"),
        ("sparse(b'1\\n0\\n1\\n', 9, b'ab')", "sparse map"),
        ("sparse(b'secret\\n', 9, b'')", "sparse map"),
        ("sparse(b'0\\n', 2**63, b'')", "longer than any file"),
        ("sparse(b'65537\\n' + b''.join(b'%d\\n1\\n' % n for n in range(65537)), 65537, b'x' * 65537)", "65,536"),
    ] {
        assert_invalid(&python(script), &options, expected);
    }
}

#[test]
fn forms_that_would_be_misread_are_refused() {
    for (flags, expected) in [
        ("-S --format=pax --sparse-version=0.0", "sparse in a form"),
        ("-S --format=pax --sparse-version=0.1", "sparse in a form"),
        ("-G --format=gnu", "not incremental"),
        ("-G --format=pax", "not incremental"),
    ] {
        assert_invalid(&shell(&format!("truncate -s 1M secret; tar -c {flags} .")), &options(), expected);
    }
}

#[test]
fn an_archive_is_refused_wherever_it_is_cut() {
    let snapshot = Snapshot::of(&python("add('n' * 120, b'data'); sparse(b'1\\n4096\\n2\\n', 9000, b'ab')"));
    for compression in COMPRESSIONS {
        let archive = snapshot.export(compression);
        let options = ReadOptions { compression, ..options() };
        assert_eq!(Snapshot::import(&archive, &options).unwrap().entries.len(), 3);
        (0..archive.len()).for_each(|end| assert_invalid(&archive[..end], &options, "cut short"));
    }
}

#[test]
fn damage_is_refused() {
    let mut archive = python("add('a'); add('secret')");
    assert_invalid(&[&archive[..], b"secret"].concat(), &options(), "after its end marker");
    assert_invalid(&[&archive[..512], &[0; 512], &archive].concat(), &options(), "damaged header");
    for compression in [Compression::Gzip, Compression::Zstd] {
        let mut packed = Snapshot::of(&archive).export(compression);
        *packed.last_mut().unwrap() ^= 1;
        assert_invalid(&packed, &ReadOptions { compression, ..options() }, "cannot be decompressed");
    }
    archive[520] ^= 1;
    assert_invalid(&archive, &options(), "member 2 of the archive has a damaged header");
}

#[test]
fn compression_is_never_guessed() {
    let snapshot = Snapshot::of(&shell("seq 9999 > a; tar -c a"));
    for written in COMPRESSIONS {
        for compression in COMPRESSIONS.into_iter().filter(|claimed| *claimed != written) {
            assert_invalid(&snapshot.export(written), &ReadOptions { compression, ..options() }, "check `compression`");
        }
    }
    let mut wide = zstd::Encoder::new(Vec::new(), 1).unwrap();
    wide.window_log(24).unwrap();
    io::Write::write_all(&mut wide, &[0; 1024]).unwrap();
    assert_invalid(&wide.finish().unwrap(), &ReadOptions { compression: Compression::Zstd, ..options() }, "window");
}

#[test]
fn quotas_count_links_and_implied_folders_but_not_holes() {
    let archive =
        python("add('a/b/c', b'123'); link('d', 'a/b/c'); add('a', type=DIRTYPE); sparse(b'0\\n', 2**40, b'')");
    let import =
        |most_files, most_bytes| Snapshot::import(&archive, &ReadOptions { most_files, most_bytes, ..options() });
    assert_eq!(import(5, 6).unwrap().paths(), ["", "a", "a/b", "a/b/c", "d", "s"]);
    assert!(matches!(import(4, 6), Err(Error::TooManyFiles)));
    assert!(matches!(import(5, 5), Err(Error::TooManyBytes)));
}

#[test]
fn a_size_is_refused_from_its_header() {
    for format in ["GNU_FORMAT", "PAX_FORMAT"] {
        let header = python(&format!("i = TarInfo('a'); i.size = 9 << 30; archive.fileobj.write(i.tobuf({format}))"));
        let import = |most_bytes| Snapshot::import(&header, &ReadOptions { most_bytes, ..options() });
        assert!(matches!(import((9 << 30) - 1), Err(Error::TooManyBytes)));
        assert!(matches!(import(9 << 30), Err(Error::Invalid(message)) if message.contains("cut short")));
    }
}

#[test]
fn what_the_quotas_do_not_count_is_bounded_too() {
    let options =
        ReadOptions { compression: Compression::Zstd, excludes: excludes(&["*.log"]), most_files: 2, most_bytes: 9 };
    let member = python("add('a')");
    let global = python("add('g', type=XGLTYPE)");
    let excluded = python("add('a.log', bytes(5 << 20))");
    for archive in [vec![0; 5 << 20], member[..512].repeat(10_000), global[..512].repeat(10_000), excluded] {
        assert_invalid(&zstd::encode_all(&archive[..], 1).unwrap(), &options, "far longer than the quotas");
    }
}

#[test]
fn a_listing_that_would_not_fit_in_memory_is_refused() {
    let archive = python(
        "
sparse(b'65536\\n' + b''.join(b'%d\\n1\\n' % (2 * n) for n in range(65536)), 2**17, b'x' * 65536)
for n in range(60): link(str(n), 's')",
    );
    assert_invalid(&archive, &options(), "128 MiB");
}

#[test]
fn a_failure_of_the_caller_is_not_the_archives_fault() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }
    let snapshot = Snapshot::of(&python("add('a', b'data')"));
    for compression in COMPRESSIONS {
        let archive = snapshot.export(compression);
        let options = ReadOptions { compression, ..options() };
        for end in [0, 5, 40, archive.len()] {
            assert!(matches!(read(archive[..end].chain(Broken), &options, |_, _| Ok(())), Err(Error::Interrupted)));
        }
        assert!(matches!(read(&archive[..], &options, |_, _| Err(io::Error::other("full"))), Err(Error::Interrupted)));
    }
}
