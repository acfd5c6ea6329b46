use custody_client::snapshot::Which;
use custody_proto::sandbox_snapshot::v1::{
    ExportArchiveRequest, ImportArchiveRequest, ImportArchiveResponse, SaveHeader,
};
use custody_tests::{tree::*, *};
use futures::{TryStreamExt, stream};
use tempfile::TempDir;

/// Imports an archive through the generated stub alone.
async fn import(sandbox: &Sandbox, request_id: &str, archive: &[u8]) -> Result<ImportArchiveResponse, tonic::Status> {
    let header =
        SaveHeader { request_id: request_id.into(), conversation_id: sandbox.chat.clone(), ..Default::default() };
    let mut requests = vec![ImportArchiveRequest { header: Some(header), ..Default::default() }];
    requests
        .extend(archive.chunks(99_999).map(|data| ImportArchiveRequest { data: data.into(), ..Default::default() }));
    Ok(sandbox.owner.snapshots().import_archive(stream::iter(requests)).await?.into_inner())
}

#[tokio::test]
async fn stubs_and_gnu_tar_are_enough_to_save_and_restore() -> Result<()> {
    for sandbox in Sandbox::on_each_store().await? {
        sandbox.shell("mkfifo fifo").await?;
        sandbox.write("large", noise(1, 9 * MIB))?;
        fill_at_random(sandbox.folder(), 20)?;
        let mut expected = describe(sandbox.folder())?;
        expected.retain(|path, _| path != "fifo");

        let imported = import(&sandbox, "", &sandbox.shell("tar --format=pax --sparse -c .").await?).await?;

        assert_eq!(imported.skipped_paths, [b"fifo"]);
        check_same(&expected, sandbox.restore(Which::Latest).await?.path())?;
        let request = ExportArchiveRequest { snapshot: sandbox.latest(), ..Default::default() };
        let responses = sandbox.owner.snapshots().export_archive(request).await?.into_inner();
        let home = TempDir::new()?;
        std::fs::write(home.path().join("out.tar"), responses.map_ok(|response| response.data).try_concat().await?)?;
        shell(home.path(), "mkdir out; tar -C out --delay-directory-restore -xpf out.tar").await?;
        check_same(&expected, &home.path().join("out"))?;
    }
    Ok(())
}

#[tokio::test]
async fn an_archive_that_leads_outside_or_is_cut_short_is_refused_and_leaves_nothing() -> Result<()> {
    for sandbox in Sandbox::on_each_store().await? {
        sandbox.write("large", noise(1, 12 * MIB))?;
        sandbox.shell("echo text > file; ln -s /etc link").await?;
        let renamed = |name| format!("tar -cP --transform 's,^file,{name},' large link file");
        let names = ["../file", "a/../../file", "/file", "link/file"].map(renamed);
        for script in names.iter().map(String::as_str).chain(["(tar -c large || true) | head -c 11M", "cat large"]) {
            let refusal = import(&sandbox, "", &sandbox.shell(script).await?).await;
            assert_eq!(refusal.reason(), Reason::ArchiveInvalid, "{script}");
        }

        assert_eq!(sandbox.snapshot_ids().await?, [""; 0]);
        sandbox.until_no_object().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_repeated_import_makes_one_snapshot() -> Result<()> {
    let sandbox = Sandbox::shared().await?;
    let archive = sandbox.shell("touch a; tar -c a").await?;
    let other = sandbox.shell("touch b; tar -c b").await?;
    let first = import(&sandbox, "once", &archive).await?;

    assert_eq!(import(&sandbox, "once", &archive).await?, first);
    assert_eq!(import(&sandbox, "once", &other).await.reason(), Reason::RequestIdReused);
    assert_eq!(sandbox.snapshot_ids().await?.len(), 1);
    Ok(())
}
