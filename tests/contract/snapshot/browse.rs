use std::{os::unix::ffi::OsStrExt, path::Path};

use custody_client::snapshot::Which;
use custody_proto::sandbox_snapshot::v1::{ChangeKind, ListFilesRequest};
use custody_tests::{tree::*, *};
use futures::TryStreamExt;

#[tokio::test]
async fn listings_and_comparisons_page_through_a_manifest_of_many_blocks() -> Result<()> {
    let sandbox = Sandbox::shared().await?;
    let workspace = &sandbox.workspace;
    sandbox.shell("mkdir a a.b; touch {a,a.b}/{1..1100}").await?;
    let old = sandbox.save().await?.snapshot;
    let listed = async |path| {
        let entries = workspace.list_files(Which::Id(old.id.clone()), path);
        entries.map_ok(|entry| entry.path).try_collect::<Vec<_>>().await
    };
    let all: Vec<_> = paths(sandbox.folder())?.iter().map(|path| path.as_os_str().as_bytes().to_vec()).collect();
    assert_eq!((old.file_count, listed("").await?), (2202, all.clone()));
    assert_eq!(listed("a").await?, all[1..1102]);
    let mut request = ListFilesRequest { snapshot: sandbox.latest(), page_size: 2, ..Default::default() };
    request.page_token = sandbox.owner.snapshots().list_files(request.clone()).await?.into_inner().next_page_token;

    sandbox.shell("echo edit > a/1; chmod 700 a/10; rm a/100 a.b/*; touch new").await?;
    let new = sandbox.save().await?.snapshot;

    let second_page = sandbox.owner.snapshots().list_files(request).await?.into_inner().entries;
    assert_eq!((&second_page[0].path[..], second_page[0].size), (&b"a/1"[..], 0), "it stays with the first snapshot");
    let changes: Vec<_> = workspace.compare(&old.id, &new.id).try_collect().await?;
    let changes: Vec<_> = changes.iter().map(|change| (str::from_utf8(&change.path).unwrap(), change.kind())).collect();
    assert_eq!(
        changes[..3],
        [("a/1", ChangeKind::Modified), ("a/10", ChangeKind::Metadata), ("a/100", ChangeKind::Removed)]
    );
    assert!(
        changes[3..1103].iter().all(|(path, kind)| Path::new(path).starts_with("a.b") && *kind == ChangeKind::Removed)
    );
    assert_eq!(changes[1103..], [("new", ChangeKind::Added)]);
    Ok(())
}

#[tokio::test]
async fn one_file_is_read_whole_and_through_no_link() -> Result<()> {
    let sandbox = Sandbox::shared().await?;
    let data = noise(1, 5 * MIB);
    sandbox.write("folder/file", &data)?;
    sandbox.shell("truncate -s 7M folder/file; ln -s folder link").await?;
    sandbox.save().await?;
    let read = async |path| sandbox.workspace.read_file(Which::Latest, path).await?.try_concat().await;

    assert!(read("folder/file").await? == [data, vec![0; 2 * MIB]].concat());
    let refusals = [
        ("folder", Reason::NotAFile),
        ("link", Reason::NotAFile),
        ("link/file", Reason::PathNotFound),
        ("folder/../folder/file", Reason::FieldInvalid),
    ];
    for (path, reason) in refusals {
        assert_eq!(read(path).await.reason(), reason, "{path}");
    }
    Ok(())
}
