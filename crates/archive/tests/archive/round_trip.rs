use custody_snapshot_format::{digest, path};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::*;

/// 40,000 entries make three runs, and links reach back into the earlier ones.
#[test]
fn random_entries_come_back_as_they_were_written() {
    let mut random = StdRng::seed_from_u64(1);
    let mut snapshot = Snapshot::default();
    snapshot.add("", EntryKind::Directory);
    let mut folders = vec![Vec::new()];
    for number in 0..40_000 {
        let name = [number.to_string().into_bytes(), vec![random.random_range(b'a'..=255); random.random_range(0..60)]];
        let path = path::join(&folders[random.random_range(0..folders.len())], &name.concat());
        let data = random.random::<[u8; 32]>().repeat(16);
        let entry = match random.random_range(0..20) {
            0 => snapshot.add(folders.push_mut(path), EntryKind::Directory),
            1 => snapshot.add(path, EntryKind::SymbolicLink),
            2 => snapshot.add_file(path, 1 << 40, &[(512, &data), (1 << 35, &data)]),
            _ => snapshot.add_file(path, 9, &[(0, &data[..9])]),
        };
        if entry.kind() == EntryKind::SymbolicLink {
            entry.link_target = name.concat().repeat(3);
        }
        (entry.sparse, entry.mode) = (entry.size > 9, random.random_range(0..=0o7777));
        (entry.user_id, entry.group_id) = random.random();
        entry.modify_time = time(random.random_range(-1 << 35..1 << 35), random.random_range(0..1_000_000_000));
    }
    snapshot.entries.sort_by(|one, other| path::order(&one.path, &other.path));
    let mut expected = snapshot.entries.clone();
    for index in (1..40_000).step_by(97) {
        if expected[index].kind() != EntryKind::Directory {
            expected[index].link_group = digest(&[index as u64 + 1]);
            let link = Entry { path: format!("link{index:05}").into(), ..expected[index].clone() };
            snapshot.entries.push(Entry {
                hard_link_to: expected[index].path.clone(),
                extents: vec![],
                ..link.clone()
            });
            expected.push(link);
        }
    }
    let archive = snapshot.export(Compression::Zstd);
    let back = Snapshot::import(&archive, &ReadOptions { compression: Compression::Zstd, ..options() }).unwrap();
    assert!(back.entries == expected && back.chunks == snapshot.chunks);
}

#[test]
fn a_later_run_replaces_the_paths_of_an_earlier_one() {
    let [old, new] = ["old", "new"].map(|data| {
        let mut snapshot = Snapshot::default();
        snapshot.add("", EntryKind::Directory);
        for number in 0..15_000 {
            snapshot.add_file(format!("{number:05}"), 3, &[(0, data.as_bytes())]);
        }
        snapshot
    });
    let first = old.export(Compression::Unspecified);
    let archive = [&first[..first.len() - 1024], &new.export(Compression::Unspecified)].concat();
    assert!(
        Snapshot::import(&archive, &ReadOptions { most_files: 15_000, ..options() }).unwrap().entries == new.entries
    );
}
