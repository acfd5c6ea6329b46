//! Makes folders to save, and describes them in enough detail to show any difference that a restore must not make.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsStr,
    fs::{self, File},
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, MetadataExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use nix::{
    fcntl::AT_FDCWD,
    sys::{
        stat::{UtimensatFlags, utimensat},
        time::TimeSpec,
    },
};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

pub const MIB: usize = 1 << 20;

/// Bytes that do not compress, so a pack holds them as they are.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

/// Runs a bash script in a folder. It must succeed. Returns what it printed.
pub async fn shell(folder: &Path, script: &str) -> Result<Vec<u8>> {
    let mut bash = tokio::process::Command::new("bash");
    let output = bash.args(["-euo", "pipefail", "-c", script]).current_dir(folder).output().await?;
    ensure!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}

/// Lists `top`, as the empty path, and everything under it. It follows no link.
pub fn paths(top: &Path) -> Result<Vec<PathBuf>> {
    let mut found = vec![PathBuf::new()];
    let mut next = 0;
    while let Some(path) = found.get(next).cloned() {
        if top.join(&path).symlink_metadata()?.is_dir() {
            for name in fs::read_dir(top.join(&path))? {
                found.push(path.join(name?.file_name()));
            }
        }
        next += 1;
    }
    found.sort();
    Ok(found)
}

/// Describes each path: its kind, mode, owner, time and content, and the first path that has the same inode.
pub fn describe(top: &Path) -> Result<BTreeMap<PathBuf, String>> {
    let mut first_names = HashMap::new();
    let describe = |path: PathBuf| {
        let full = top.join(&path);
        let meta = top.join(&path).symlink_metadata()?;
        let content = if meta.is_file() {
            blake3::Hasher::new().update_reader(File::open(&full)?)?.finalize().to_string()
        } else {
            fs::read_link(&full).map(|target| format!("{target:?}")).unwrap_or_default()
        };
        let first_name = first_names.entry(meta.ino()).or_insert(path.clone());
        let owner = (meta.uid(), meta.gid());
        let time = (meta.mtime(), meta.mtime_nsec());
        Ok((path, format!("{:o} {owner:?} {time:?} {content} {first_name:?}", meta.mode())))
    };
    paths(top)?.into_iter().map(describe).collect()
}

/// Compares the folder with a description, and fails with the first path that differs.
pub fn check_same(expected: &BTreeMap<PathBuf, String>, top: &Path) -> Result<()> {
    let found = describe(top)?;
    for path in expected.keys().chain(found.keys()) {
        let expected = expected.get(path);
        let found = found.get(path);
        ensure!(expected == found, "{path:?} should be {expected:?}, and is {found:?}");
    }
    Ok(())
}

/// Fills a folder with every kind of name that a snapshot keeps.
pub fn fill_at_random(top: &Path, seed: u64) -> Result<()> {
    // Some of these names sort just before or after `/`, and some would be trouble in a shell or in a tar header.
    const STEMS: [&[u8]; 10] =
        [b"a", b"a.", b"a-", b"a0", b"-rf ", b"\n", b"\xff\xfe", "é日本".as_bytes(), b"..", &[b'n'; 200]];
    let mut random = StdRng::seed_from_u64(seed);
    let mut folders = vec![top.to_owned()];
    let mut files = Vec::new();
    for number in 0..random.random_range(1..80) {
        let name = [STEMS[random.random_range(0..STEMS.len())], number.to_string().as_bytes()].concat();
        let path = folders[random.random_range(0..folders.len())].join(OsStr::from_bytes(&name));
        match (random.random_range(0..12), files.choose(&mut random)) {
            (0..3, _) => fs::create_dir(folders.push_mut(path))?,
            (3, Some(file)) => fs::hard_link(file, path)?,
            (4, Some(file)) => symlink(file, path)?,
            (5, _) => symlink(OsStr::from_bytes(&[b"../", &name[..]].concat()), path)?,
            (6, _) => {
                let file = File::create(files.push_mut(path))?;
                file.set_len(random.random_range(0..8 * MIB as u64))?;
                for part in 0..random.random_range(0..3) {
                    file.write_all_at(&noise(part, 5000), random.random_range(0..8 * MIB as u64))?;
                }
            }
            _ => {
                let length = [0, 1, 700, 700, 70_000, 3 * MIB / 2][random.random_range(0..6)];
                fs::write(files.push_mut(path), noise(random.random_range(0..9), length))?;
            }
        }
    }
    for path in paths(top)?.iter().rev().map(|path| top.join(path)) {
        if !path.is_symlink() {
            // Keep the owner's permissions, so that the test can read the path and remove it afterwards.
            let mode = random.random_range(0..0o10000) | if path.is_dir() { 0o700 } else { 0o400 };
            fs::set_permissions(&path, PermissionsExt::from_mode(mode))?;
        }
        let time = TimeSpec::new(random.random_range(-1_000_000..2_100_000_000), random.random_range(0..1_000_000_000));
        utimensat(AT_FDCWD, &path, &time, &time, UtimensatFlags::NoFollowSymlink)?;
    }
    Ok(())
}

/// The files under `path` that hold any of `forms`.
pub fn holders(path: &Path, forms: &[String]) -> Vec<String> {
    if let Ok(entries) = fs::read_dir(path) {
        return entries.flatten().flat_map(|entry| holders(&entry.path(), forms)).collect();
    }
    let bytes = fs::read(path).unwrap_or_default();
    Vec::from_iter(
        forms
            .iter()
            .any(|form| memchr::memmem::find(&bytes, form.as_bytes()).is_some())
            .then(|| path.display().to_string()),
    )
}
