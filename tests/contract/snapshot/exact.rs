use std::{
    fs,
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
};

use custody_client::snapshot::{Error, Existing, NoteKind, Parent, RestoreOptions, SaveOptions, Which};
use custody_proto::sandbox_snapshot::v1::Compression;
use custody_tests::{tree::*, *};
use futures::TryStreamExt;
use tempfile::TempDir;

fn options(path: &str, existing: Existing) -> RestoreOptions {
    let mut options = RestoreOptions::default();
    (options.path, options.existing) = (path.into(), existing);
    options
}

#[tokio::test]
async fn a_virtual_environment_restored_to_its_path_runs() -> Result<()> {
    let home = TempDir::new()?;
    let venv = home.path().join("venv");
    shell(home.path(), "python3 -m venv venv").await?;
    for sandbox in Sandbox::on_each_store().await? {
        let before = describe(&venv)?;
        sandbox.workspace.save(&venv, SaveOptions::new(Parent::None)).await?;
        fs::remove_dir_all(&venv)?;

        sandbox.workspace.restore(Which::Latest, &venv, RestoreOptions::default()).await?;

        check_same(&before, &venv)?;
        let said = String::from_utf8(shell(home.path(), "venv/bin/pip --version").await?)?;
        assert!(said.contains(&format!("from {}/lib/", venv.display())), "{said}");
    }
    Ok(())
}

#[tokio::test]
async fn random_trees_round_trip_by_chunks_and_by_archive() -> Result<()> {
    for sandbox in Sandbox::on_each_store().await? {
        let workspace = &sandbox.workspace;
        let reused = TempDir::new()?;
        for seed in 0..8 {
            println!("seed {seed}");
            let folder = TempDir::new()?;
            fill_at_random(folder.path(), seed)?;
            let expected = describe(folder.path())?;

            workspace.save(folder.path(), SaveOptions::new(Parent::Latest)).await?;
            check_same(&expected, sandbox.restore(Which::Latest).await?.path())?;

            let compression = [Compression::Unspecified, Compression::Gzip, Compression::Zstd][seed as usize % 3];
            let archive = workspace.export_archive(Which::Latest, "", compression).await?.try_concat().await?;
            workspace.import_archive(&archive[..], compression, SaveOptions::new(Parent::Latest)).await?;
            workspace.restore(Which::Latest, reused.path(), options("", Existing::Mirror)).await?;
            check_same(&expected, reused.path())?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn holes_stay_holes_and_sockets_and_fifos_are_reported() -> Result<()> {
    for sandbox in Sandbox::on_each_store().await? {
        let script = "truncate -s 1T disk; mkfifo fifo
                      for at in 0 30M 60M 600G; do printf middle | dd of=disk bs=1 seek=$at conv=notrunc; done";
        sandbox.shell(script).await?;
        let _socket = std::os::unix::net::UnixListener::bind(sandbox.path("socket"))?;

        let saved = sandbox.save().await?;

        assert!(saved.snapshot.size_bytes < MIB as i64);
        let notes: Vec<_> = saved.notes.iter().map(|note| (note.path.as_path(), note.kind)).collect();
        assert_eq!(notes, ["fifo", "socket"].map(|name| (Path::new(name), NoteKind::Skipped)));
        let target = sandbox.restore(Which::Latest).await?;
        assert_eq!(paths(target.path())?, ["", "disk"].map(Path::new));
        let disk = target.path().join("disk").metadata()?;
        assert!(disk.len() == 1 << 40 && disk.blocks() < 2048, "{disk:?}");
        assert_eq!(shell(target.path(), "dd if=disk bs=1 skip=600G count=7").await?, b"middle\0");
    }
    Ok(())
}

#[tokio::test]
async fn a_target_that_is_not_empty_needs_a_flag_and_nothing_is_written_outside_it() -> Result<()> {
    let sandbox = Sandbox::shared().await?;
    let home = TempDir::new()?;
    sandbox.shell("mkdir folder; for name in folder/inner soft hard was-folder; do echo new > $name; done").await?;
    sandbox.shell("ln -s /nowhere link; chmod 500 folder").await?;
    sandbox.save().await?;
    let traps = "mkdir -p outside target/was-folder/deep; echo kept > outside/file; cd target
                 ln -s ../outside folder; ln -s ../outside/file soft; ln ../outside/file hard
                 ln -s ../outside link; ln -s ../outside extra";
    shell(home.path(), traps).await?;
    let target = home.path().join("target");
    let outside = home.path().join("outside");
    let target_before = describe(&target)?;
    let outside_before = describe(&outside)?;
    let restore = |existing| sandbox.workspace.restore(Which::Latest, &target, options("", existing));

    assert!(matches!(restore(Existing::Refuse).await, Err(Error::NotEmpty(_))));
    check_same(&target_before, &target)?;
    let roundabout = sandbox.workspace.restore(Which::Latest, home.path().join("new/../target"), Default::default());
    assert!(matches!(roundabout.await, Err(Error::NotEmpty(_))));

    let mut with_extra = describe(sandbox.folder())?;
    with_extra.insert("extra".into(), target_before[Path::new("extra")].clone());
    restore(Existing::Overwrite).await?;
    check_same(&with_extra, &target)?;

    restore(Existing::Mirror).await?;
    check_same(&describe(sandbox.folder())?, &target)?;
    check_same(&outside_before, &outside)?;
    sandbox.shell(&format!("chmod 700 folder {}/folder", target.display())).await.map(drop)
}

#[tokio::test]
async fn a_subtree_comes_back_alone_with_the_data_of_a_link_from_outside_it() -> Result<()> {
    let sandbox = Sandbox::shared().await?;
    let target = TempDir::new()?;
    sandbox.shell("mkdir -p src/app src/app2; echo data > first; ln first src/app/one; ln first src/app/two").await?;
    sandbox.save().await?;
    shell(target.path(), "mkdir -p src/app; touch src/app/stale src/beside; chmod 710 . src").await?;

    sandbox.workspace.restore(Which::Latest, target.path(), options("./src/app/", Existing::Mirror)).await?;

    assert_eq!(
        paths(target.path())?,
        ["", "src", "src/app", "src/app/one", "src/app/two", "src/beside"].map(Path::new)
    );
    check_same(&describe(&sandbox.path("src/app"))?, &target.path().join("src/app"))?;
    assert_eq!(shell(target.path(), "stat -c %a . src").await?, b"710\n710\n");
    let missing = sandbox.workspace.restore(Which::Latest, target.path(), options("src/ap", Existing::Mirror));
    assert_eq!(refused(missing.await).reason(), Reason::PathNotFound);

    shell(target.path(), "rm -r src; echo mine > src").await?;
    let blocked = sandbox.workspace.restore(Which::Latest, target.path(), options("src/app", Existing::Overwrite));
    assert!(matches!(blocked.await, Err(Error::File { .. })));
    assert_eq!(fs::read(target.path().join("src"))?, b"mine\n");
    Ok(())
}

#[tokio::test]
async fn a_file_with_very_many_holes_comes_back_exactly() -> Result<()> {
    let sandbox = Sandbox::shared().await?;
    let file = fs::File::create(sandbox.path("comb"))?;
    (0..33_000).try_for_each(|tooth| file.write_all_at(b"x", tooth * 8192))?;

    sandbox.save().await?;

    let target = sandbox.restore(Which::Latest).await?;
    assert!(target.path().join("comb").metadata()?.blocks() < file.metadata()?.blocks() * 11 / 10);
    sandbox.shell(&format!("cmp comb {}/comb", target.path().display())).await.map(drop)
}
