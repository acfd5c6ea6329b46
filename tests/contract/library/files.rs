use custody_tests::{library::*, run::Kind, *};
use futures::{StreamExt, TryStreamExt, channel::mpsc, stream};
use object_store::{ObjectStoreExt, path::Path as Key};
use sha2::{Digest, Sha256};

async fn keys(fleet: &Fleet, tenant: &Tenant) -> Result<Vec<Key>> {
    let store = fleet.object_store()?;
    let prefix = Key::from(format!("library/{}", tenant.id));
    Ok(store.list(Some(&prefix)).map_ok(|found| found.location).try_collect().await?)
}

fn message(header: Option<pb::UploadHeader>, data: &[u8], last: bool) -> pb::UploadItemRequest {
    pb::UploadItemRequest { header, data: data.into(), last }
}

#[tokio::test]
async fn a_file_comes_back_exactly_at_each_version_from_either_store() -> Result<()> {
    for fleet in [Fleet::shared().await?, Fleet::shared_with_s3().await?] {
        let owner = fleet.new_tenant().await?.member("owner");
        let contents = [0, 1, 4 << 20, (8 << 20) + 1].map(|size| tree::noise(size as u64, size));
        let item = owner.artifact("data.bin", &contents[0]).await?;
        for content in &contents[1..] {
            owner.replace(&item, content).await?;
        }
        for (number, content) in (1..).zip(&contents) {
            let download = owner.download_item(ItemSelector::version(&item.id, number)).await?;
            let stored = version(&download.item);
            assert_eq!((stored.size_bytes, stored.digest), (content.len() as i64, Sha256::digest(content).to_vec()));
            assert!(download.data.try_concat().await? == *content);
        }
        let numbers: Vec<_> = owner.list_versions(&item.id).map_ok(|version| version.number).try_collect().await?;
        assert_eq!(numbers, [4, 3, 2, 1]);
        assert_eq!(owner.content(ItemSelector::version(&item.id, 5)).await.reason(), Reason::ItemNotFound);
    }
    Ok(())
}

#[tokio::test]
async fn an_upload_that_is_cut_short_too_large_or_not_as_stated_leaves_nothing() -> Result<()> {
    let fleet = Fleet::overriding(Service::Journal, "limits.item_bytes = 6_000_000").await?;
    let tenant = fleet.new_tenant().await?;
    let plain = header(Kind::Artifact, "a");
    let part = vec![7; 5 << 20];
    let owner = tenant.member("owner");
    let first = |header| message(Some(header), &part, false);
    for (messages, field) in [
        (vec![first(plain.clone())], "last"),
        (vec![first(plain.clone()), message(None, &part, true)], "data"),
        (
            vec![first(pb::UploadHeader { digest: vec![0; 32], ..plain.clone() }), message(None, b"", true)],
            "header.digest",
        ),
        (vec![first(pb::UploadHeader { size_bytes: 6_000_001, ..plain.clone() })], "header.size_bytes"),
        (vec![first(header(Kind::Prompt, "a"))], "header.kind"),
        (vec![first(header(Kind::Document, " "))], "header.title"),
        (vec![message(None, b"x", true)], "header"),
    ] {
        assert_eq!(owner.library().upload_item(stream::iter(messages)).await.refusal().metadata("field"), Some(field));
    }
    assert_eq!((owner.titles(None).await?, keys(&fleet, &tenant).await?), (vec![], vec![]));

    // The journal dies with a part in the store.
    let kept = owner.artifact("kept", "whole").await?;
    let mut library = owner.library();
    let hanging = stream::iter([first(plain)]).chain(stream::pending());
    let upload = tokio::spawn(async move { library.upload_item(hanging).await });
    let holds = async |count| {
        eventually("the store is as expected", async || Ok((keys(&fleet, &tenant).await?.len() == count).then_some(())))
            .await
    };
    holds(2).await?;
    fleet.kill(JOURNAL).await?;
    assert!(upload.await?.is_err());
    fleet.sql("UPDATE journal.outbox SET available_at = now() WHERE consumer = 'uploads'").await?;
    fleet.start(JOURNAL).await?;
    eventually("the orders are done", async || {
        Ok(fleet.select("SELECT id FROM journal.outbox WHERE consumer = 'uploads'").await?.is_empty().then_some(()))
    })
    .await?;
    holds(1).await?;
    assert_eq!(owner.content(&kept.id).await?, "whole");
    Ok(())
}

#[tokio::test]
async fn a_repeated_upload_makes_one_version_and_keeps_one_copy() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let named = pb::UploadHeader { request_id: "once".into(), ..header(Kind::Artifact, "a") };

    let (first, second) =
        tokio::try_join!(owner.upload_item(named.clone(), &b"one"[..]), owner.upload_item(named.clone(), &b"one"[..]))?;

    assert_eq!(first, second);
    assert_eq!(owner.upload_item(named, &b"two"[..]).await.reason(), Reason::RequestIdReused);
    assert_eq!((owner.titles(None).await?.len(), keys(fleet, &tenant).await?.len()), (1, 1));
    Ok(())
}

#[tokio::test]
async fn a_damaged_file_is_reported_and_never_ends_well() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let store = fleet.object_store()?;
    let item = owner.artifact("a", "whole").await?;
    let key = keys(fleet, &tenant).await?.remove(0);
    for damaged in ["wh0le", "who"] {
        store.put(&key, damaged.into()).await?;
        assert_eq!(owner.download_item(&item.id).await?.data.try_next().await.reason(), Reason::ItemDamaged);
    }
    store.delete(&key).await?;
    assert_eq!(owner.content(&item.id).await.reason(), Reason::ItemDamaged);
    Ok(())
}

#[tokio::test]
async fn a_loss_of_access_ends_a_download_and_an_upload_that_are_under_way() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let guest = tenant.member("guest");
    let item = owner.artifact("a", vec![0; 40 << 20]).await?;
    owner.share_item(&item.id, member("guest")).await?;
    let download = guest.download_item(&item.id).await?;

    owner.unshare_item(&item.id, member("guest")).await?;
    let slowly = download.data.try_for_each(async |_| {
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        Ok(())
    });
    assert_eq!(slowly.await.reason(), Reason::ItemNotFound);

    let before = keys(fleet, &tenant).await?.len();
    let (sender, receiver) = mpsc::unbounded();
    let next = pb::UploadHeader { item_id: item.id.clone(), ..header(Kind::Artifact, "") };
    sender.unbounded_send(message(Some(next), &vec![1; 5 << 20], false))?;
    let mut library = owner.library();
    let upload = tokio::spawn(async move { library.upload_item(receiver).await });
    eventually("a part is stored", async || Ok((keys(fleet, &tenant).await?.len() > before).then_some(()))).await?;
    owner.delete_item(&item.id).await?;
    sender.unbounded_send(message(None, b"", true))?;
    assert_eq!((upload.await?.reason(), keys(fleet, &tenant).await?.len()), (Reason::ItemNotFound, before));
    Ok(())
}

#[tokio::test]
async fn a_files_bytes_are_stored_exactly_and_all_else_is_redacted() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let key = fake_key();
    let text = format!("# Deploy with {key}\n\nThen xylophone {key}");

    let document = owner.document(&format!("{key}.md"), &text).await?;
    let prompt = owner.create_item(Kind::Prompt, &key, &text).await?;
    owner.update_item(&prompt.id, Some(&key), Some(&format!("\0{key}"))).await?;
    owner.upload_item(pb::UploadHeader { media_type: key.clone(), ..header(Kind::Artifact, "a") }, &b""[..]).await?;
    owner.set_preference("theme", Some(&key)).await?;
    let project = owner.create_project(&format!("kim@example.com, {key}")).await?;

    assert_eq!(owner.content(&document.id).await?, text);
    assert_eq!(owner.get_item(&prompt.id).await?.text, "\0[REDACTED:secret]");
    assert_eq!(project.name, "[REDACTED:email], [REDACTED:secret]");
    assert_eq!(owner.set_preference(&key, Some("")).await.reason(), Reason::FieldInvalid);
    let dump = fleet.dump(&tenant.id).await?;
    assert!(dump.holds("xylophone") && !dump.holds(&key[4..]));
    Ok(())
}
