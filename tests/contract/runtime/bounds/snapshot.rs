use std::time::Duration;

use custody_proto::sandbox_snapshot::v1::{Chunk, Entry};
use custody_tests::{
    Result, Sandbox,
    save::{Save, chunk, file, folder},
};

use super::{Bound, try_each};

const CHUNK: i64 = 4 << 20;
/// Ten years in seconds, with three leap days.
const TEN_YEARS: i64 = 3653 * 86_400;

const BOUNDS: &[Bound] = &[
    ("a name", 255, 256, "longer than 255 bytes"),
    ("a path's names", 256, 257, "more than 256 names deep"),
    ("a path", 4095, 4096, "longer than 4,095 bytes"),
    ("a mode", 0o7777, 0o10000, "no valid mode"),
    ("a chunk", CHUNK, CHUNK + 1, "from 1 byte to 4 MiB"),
    ("a chunk", 1, 0, "from 1 byte to 4 MiB"),
    ("an extent", CHUNK, CHUNK + 1, "an extent that is malformed"),
    ("an upload", 16 * CHUNK, 16 * CHUNK + 1, "at most 64 MiB"),
    ("an idle expiry", TEN_YEARS, TEN_YEARS + 1, "from zero to ten years"),
];

#[tokio::test]
async fn snapshots_take_each_bound_and_refuse_the_next_value() {
    try_each(BOUNDS, reach).await;
}

/// Returns the entries for the folder at `path` and for each of its parents, outermost first.
fn folders(path: &str) -> Vec<Entry> {
    path.match_indices('/').map(|(at, _)| folder(&path[..at])).chain([folder(path)]).collect()
}

/// Makes the call that uses `value` of the named bound, in a new tenant.
async fn reach(name: &str, value: i64) -> Result<()> {
    let sandbox = Sandbox::shared().await?;
    let size = value as usize;
    let most = CHUNK as usize;
    let (chunks, entries): (Vec<Chunk>, Vec<Entry>) = match name {
        "a name" => (vec![], folders(&"x".repeat(size))),
        "a path's names" => (vec![], folders(&vec!["x"; size].join("/"))),
        "a path" => (vec![], folders(&String::from_iter((1..=size).map(|at| if at % 200 == 0 { '/' } else { 'x' })))),
        "a mode" => (vec![], vec![Entry { mode: value as u32, ..folder("a") }]),
        "a chunk" => (vec![chunk(&vec![1; size])], vec![file("a", &vec![1; size])]),
        "an extent" => (vec![chunk(&vec![1; most])], vec![file("a", &vec![1; size])]),
        "an upload" => (0..size.div_ceil(most))
            .map(|at| {
                let data = vec![at as u8; most.min(size - at * most)];
                (chunk(&data), file(&format!("{at:02}"), &data))
            })
            .unzip(),
        "an idle expiry" => {
            sandbox.workspace.set_rules(None, Some(Duration::from_secs(value as u64))).await?;
            return Ok(());
        }
        _ => unreachable!("{name}"),
    };
    let save = Save::begin(&sandbox.owner, &sandbox.chat, "").await?;
    save.upload(chunks, [vec![folder("")], entries].concat());
    save.finish().await?;
    Ok(())
}
