use std::{
    fs::{self, File},
    io::Write,
    path::Path,
    sync::Once,
};

use custody_client::snapshot::{Error, Note, NoteKind, Progress, Which};
use custody_tests::{tree::*, *};

fn kinds(notes: &[Note]) -> Vec<(&str, NoteKind)> {
    notes.iter().map(|note| (note.path.to_str().unwrap(), note.kind)).collect()
}

/// Saves until a save reads no file. One that changed a moment ago is read by the next save too, in case it changes
/// again within the clock's tick.
async fn save_until_nothing_is_read(sandbox: &Sandbox) -> Result<()> {
    eventually("a save reads nothing", async || Ok((sandbox.save().await?.read_bytes == 0).then_some(()))).await
}

#[tokio::test]
async fn an_edit_that_keeps_a_files_size_and_time_is_saved() -> Result<()> {
    for sandbox in Sandbox::on_each_store().await? {
        sandbox.write("file", "text 0")?;
        let time = sandbox.path("file").metadata()?.modified()?;
        save_until_nothing_is_read(&sandbox).await?;
        // The first edit follows a save that trusted the file, and the others follow each other closely.
        for edit in 1..5 {
            sandbox.write("file", format!("text {edit}"))?;
            File::open(sandbox.path("file"))?.set_modified(time)?;
            sandbox.save().await?;
            sandbox.check_latest().await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_save_sends_only_what_the_workspace_lacks() -> Result<()> {
    let sandbox = Sandbox::shared().await?;
    let data = noise(1, 16 * MIB);
    sandbox.write("big", &data)?;
    sandbox.write("copy", &data)?;
    assert_eq!(sandbox.save().await?.sent_bytes as usize / MIB, 16);
    save_until_nothing_is_read(&sandbox).await?;

    let reread = sandbox.save_with(|options| options.reread = true).await?;
    assert_eq!((reread.read_bytes as usize, reread.sent_bytes, reread.snapshot.added_bytes), (32 * MIB, 0, 0));

    sandbox.write("big", [b"inserted", &data[..]].concat())?;
    let edited = sandbox.save().await?;
    assert_eq!(edited.read_bytes as usize, 16 * MIB + 8);
    assert!((1..=4 * MIB).contains(&(edited.sent_bytes as usize)), "{edited:?}");
    sandbox.check_latest().await
}

#[tokio::test]
async fn a_file_that_changes_or_vanishes_during_a_save_is_named() -> Result<()> {
    for sandbox in Sandbox::on_each_store().await? {
        // Progress is reported in the middle of each read.
        let meddling = || {
            let log = sandbox.path("log");
            let doomed = sandbox.path("vanishes");
            fs::write(&log, "a line\n").and(fs::write(&doomed, "soon gone")).unwrap();
            Progress::new(move |_, _| {
                let _ = fs::remove_file(&doomed);
                File::options().append(true).open(&log).unwrap().write_all(b"a line\n").unwrap();
            })
        };
        let expected = [("log", NoteKind::Changing), ("vanishes", NoteKind::Vanished)];

        let strict = sandbox.save_with(|options| (options.strict, options.progress) = (true, meddling())).await;
        let Err(Error::Unsteady(notes)) = strict else { panic!("{strict:?}") };
        assert_eq!(kinds(&notes), expected);
        assert_eq!(sandbox.snapshot_ids().await?, [""; 0]);

        assert_eq!(kinds(&sandbox.save_with(|options| options.progress = meddling()).await?.notes), expected);
        assert_eq!(paths(sandbox.restore(Which::Latest).await?.path())?, ["", "log"].map(Path::new));

        let once = Once::new();
        let log = sandbox.path("log");
        let one_edit = Progress::new(move |_, _| once.call_once(|| fs::write(&log, "edited once").unwrap()));
        assert_eq!(sandbox.save_with(|options| options.progress = one_edit).await?.notes, []);
        sandbox.check_latest().await?;
    }
    Ok(())
}

#[tokio::test]
async fn excludes_are_the_lines_of_a_gitignore() -> Result<()> {
    let sandbox = Sandbox::shared().await?;
    for name in ["build/out", "keep.log", "src/build", "src/cache/x", "src/debug.log"] {
        sandbox.write(name, name)?;
    }

    let patterns = ["/build", "*.log", "!keep.log", "cache/"];
    sandbox.save_with(|options| options.excludes = patterns.map(String::from).into()).await?;

    assert_eq!(
        paths(sandbox.restore(Which::Latest).await?.path())?,
        ["", "keep.log", "src", "src/build"].map(Path::new)
    );
    Ok(())
}
