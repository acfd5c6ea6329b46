//! A restore knows what it does not know.

use std::fs;

use custody_proto::audit::v1::Action;
use custody_tests::{order::*, *};

use super::{assert_refused, back_up, count_of, leave_traces, restore, text, tool};

fn mirror_at(folder: &std::path::Path) -> String {
    format!("service.ledger_mirror.url = 'file://{}'", folder.display())
}

async fn mirror_is_level(fleet: &Fleet) -> Result<()> {
    fleet.ledger_is_level().await?;
    let position = fleet.select("SELECT position FROM journal.installation").await?.remove(0);
    let level = format!("ok: it is at segment {position}: ");
    eventually("the mirror is level", async || {
        Ok((fleet.doctor().await?.of("journal ledger's mirror") == level).then_some(()))
    })
    .await
}

/// Starts a journal that will never be ready, and returns what `doctor` says of its ledger.
async fn refusal_at_start(fleet: &Fleet) -> Result<String> {
    let said = eventually("the journal answers", async || {
        let report = fleet.doctor().await?;
        Ok(report.of("journal connection").starts_with("ok").then(|| report.of("journal ledger")))
    });
    tokio::select! {
        started = fleet.start(JOURNAL) => anyhow::bail!("it became ready, or ended: {started:?}"),
        said = said => said,
    }
}

#[tokio::test]
async fn a_new_fleet_refuses_a_backup_until_it_has_its_ledger_or_the_loss_is_accepted() -> Result<()> {
    let [mirror, older, newer] = [tempfile::tempdir()?, tempfile::tempdir()?, tempfile::tempdir()?];
    let lost = Fleet::overriding(Service::Journal, &mirror_at(mirror.path())).await?;
    let tenant = lost.new_tenant().await?;
    leave_traces(&tenant.member("leaver"), "quokka").await?;
    back_up(&lost, older.path(), &[]).await?;
    tenant.erase(subject("leaver")).await?;
    back_up(&lost, newer.path(), &[]).await?;
    mirror_is_level(&lost).await?;
    lost.down().await?;

    for (remedy, is_whole) in [
        (vec!["--ledger-from", text(mirror.path())], true),
        (vec!["--ledger-from", text(newer.path())], true),
        (vec!["--accept-ledger-loss"], false),
    ] {
        let new = Fleet::own().await?;
        let own = new.new_tenant().await?;
        let refusal = format!("{:#}", restore(&new, older.path(), &[]).await.unwrap_err());
        for words in ["a foreign one", "mirror", "newer backup", "--accept-ledger-loss"] {
            assert!(refusal.contains(words), "{refusal}");
        }
        assert_refused(restore(&new, older.path(), &["--ledger-from", text(older.path())]).await, "no newer");
        own.admin().get_self().await?;

        let restored = restore(&new, older.path(), &remedy).await?;
        assert_eq!(restored["ledger_loss"].is_null(), is_whole, "{restored}");
        assert_eq!(new.dump(&tenant.id).await?.holds("quokka"), !is_whole, "{remedy:?}");
        let tenant = new.same_tenant(&tenant)?;
        count_of(&tenant, Action::TenantRestore, 1).await?;
        assert_eq!(count_of(&tenant, Action::TenantAcceptLedgerLoss, 0).await?, usize::from(!is_whole));
        assert_eq!(new.doctor().await?.failures(), [""; 0]);
    }
    Ok(())
}

#[tokio::test]
async fn a_ledger_that_is_behind_or_has_a_gap_is_refused() -> Result<()> {
    let fleet = Fleet::own().await?;
    let [folder, newer] = [tempfile::tempdir()?, tempfile::tempdir()?];
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let mut chats = Vec::new();
    for _ in 0..2 {
        chats.push(owner.chat(&["one"]).await?);
    }
    fleet.ledger_is_level().await?;
    back_up(&fleet, folder.path(), &[]).await?;
    let ledger = fleet
        .dir()
        .join("ledger/ledger")
        .join(fleet.select("SELECT ledger_id FROM journal.installation").await?.remove(0));
    let head = fs::read(ledger.join("head"))?;
    for chat in &chats {
        owner.delete_conversation(chat).await?;
        fleet.ledger_is_level().await?;
    }
    back_up(&fleet, newer.path(), &[]).await?;
    fleet.stop_services().await?;
    let last: u64 = fleet.select("SELECT position FROM journal.installation").await?[0].parse()?;
    let segment = |at: u64| ledger.join(format!("acts/{at:012}"));

    fs::remove_file(segment(last - 1))?;
    assert_refused(restore(&fleet, folder.path(), &[]).await, &format!("has its segment {}", last - 1));
    fs::remove_file(segment(last))?;
    fs::write(ledger.join("head"), head)?;
    assert_refused(restore(&fleet, folder.path(), &[]).await, "is behind");
    fs::remove_dir_all(fleet.dir().join("ledger/ledger"))?;
    assert_refused(restore(&fleet, folder.path(), &[]).await, "is missing");

    restore(&fleet, folder.path(), &["--ledger-from", text(newer.path())]).await?;
    for chat in &chats {
        assert_eq!(owner.read(chat).await.reason(), Reason::ConversationNotFound);
    }
    Ok(())
}

#[tokio::test]
async fn after_other_tools_roll_back_the_database_and_the_ledger_the_mirror_stops_the_journal() -> Result<()> {
    let [mirror, folder] = [tempfile::tempdir()?, tempfile::tempdir()?];
    let fleet = Fleet::overriding(Service::Journal, &mirror_at(mirror.path())).await?;
    let tenant = fleet.new_tenant().await?;
    let dump = folder.path().join("dump");
    let ledger = fleet.dir().join("ledger/ledger");
    let chat = tenant.member("owner").chat_with("guest", Role::Viewer, &["one"]).await?;
    fleet.ledger_is_level().await?;
    tool(&fleet, "pg_dump", &["--format=custom", "--file"], &dump).await?;
    copy_folder(&ledger, &folder.path().join("ledger")).await?;
    tenant.member("owner").unshare_conversation(&chat, "guest").await?;
    mirror_is_level(&fleet).await?;

    fleet.stop_services().await?;
    tool(&fleet, "pg_restore", &["--clean", "--single-transaction"], &dump).await?;
    fs::remove_dir_all(&ledger)?;
    copy_folder(&folder.path().join("ledger"), &ledger).await?;
    let check = refusal_at_start(&fleet).await?;
    assert_eq!(tenant.member("guest").members().get_self(pb::GetSelfRequest {}).await.reason(), Reason::Restoring);
    assert!(check.starts_with("failed: the ledger is behind its mirror") && check.contains("--in-place"), "{check}");

    fleet.run(&["restore", "--in-place", "--yes", "--ledger-from", text(mirror.path())]).await?;
    assert_eq!(tenant.member("guest").read(&chat).await.reason(), Reason::ConversationNotFound);
    assert_eq!(tenant.member("owner").texts(&chat).await?, ["one"]);
    Ok(())
}

#[tokio::test]
async fn a_journal_whose_ledger_is_gone_serves_nobody_until_the_loss_is_accepted() -> Result<()> {
    let fleet = Fleet::own().await?;
    let tenant = fleet.new_tenant().await?;
    let chat = tenant.admin().chat(&["one"]).await?;
    fleet.ledger_is_level().await?;
    fleet.stop(JOURNAL).await?;
    fs::remove_dir_all(fleet.dir().join("ledger/ledger"))?;

    assert!(refusal_at_start(&fleet).await?.contains("does not have this database's ledger"));
    assert_eq!(tenant.admin().members().get_self(pb::GetSelfRequest {}).await.reason(), Reason::Restoring);
    assert_refused(fleet.run(&["restore", "--in-place", "--yes"]).await, "is missing");
    fleet.run(&["restore", "--in-place", "--yes", "--accept-ledger-loss"]).await?;
    assert_eq!(tenant.admin().texts(&chat).await?, ["one"]);
    assert_eq!(count_of(&tenant, Action::TenantAcceptLedgerLoss, 1).await?, 1);
    Ok(())
}

#[tokio::test]
async fn doctor_warns_of_a_ledger_in_the_datas_bucket_until_it_has_a_mirror() -> Result<()> {
    let fleet = Fleet::own().await?;
    let mirror = tempfile::tempdir()?;
    assert!(fleet.doctor().await?.of("journal ledger").starts_with("ok"));
    fleet.stop(JOURNAL).await?;
    fs::rename(fleet.dir().join("ledger/ledger"), fleet.dir().join("objects/ledger"))?;
    let with_the_data = format!("service.ledger.url = 'file://{}/objects'", fleet.dir().display());

    fleet.restart_with(Service::Journal, &with_the_data).await?;
    assert!(fleet.doctor().await?.of("journal ledger").starts_with("warning: it shares a bucket with the data"));
    fleet.restart_with(Service::Journal, &format!("{with_the_data}\n{}", mirror_at(mirror.path()))).await?;
    assert!(fleet.doctor().await?.of("journal ledger").starts_with("ok"));
    Ok(())
}

#[tokio::test]
async fn a_backup_of_the_first_release_takes_that_releases_ledger_or_says_that_it_has_none() -> Result<()> {
    let backup = "released/0.1.0/backup".as_ref();
    let leaver = "SELECT id FROM journal.members WHERE subject = 'late leaver'";
    for (remedy, is_whole) in [(&[][..], false), (&["--ledger-from", "released/0.1.0"], true)] {
        // The backup names mocks on ports that are no longer theirs.
        let fleet = Fleet::overriding(Service::CredentialBroker, "service.egress.networks = []").await?;
        assert_eq!(restore(&fleet, backup, remedy).await?["ledger_loss"].is_null(), is_whole);
        assert_eq!(fleet.select(leaver).await?.is_empty(), is_whole);
    }
    Ok(())
}

#[tokio::test]
async fn a_mirror_that_has_what_the_fleet_went_on_without_is_named_and_never_written_over() -> Result<()> {
    let [mirror, folder] = [tempfile::tempdir()?, tempfile::tempdir()?];
    let lost = Fleet::overriding(Service::Journal, &mirror_at(mirror.path())).await?;
    let tenant = lost.new_tenant().await?;
    let delete_chats = async |fleet: &Fleet, count| {
        let admin = fleet.same_tenant(&tenant)?.admin();
        for _ in 0..count {
            admin.delete_conversation(&admin.chat(&[]).await?).await?;
            fleet.ledger_is_level().await?;
        }
        anyhow::Ok(())
    };
    back_up(&lost, folder.path(), &[]).await?;
    delete_chats(&lost, 2).await?;
    mirror_is_level(&lost).await?;
    let ledger = lost.select("SELECT ledger_id FROM journal.installation").await?.remove(0);
    lost.down().await?;
    let head = fs::read(mirror.path().join(format!("ledger/{ledger}/head")))?;

    let new = Fleet::overriding(Service::Journal, &mirror_at(mirror.path())).await?;
    mirror_is_level(&new).await?;
    assert_eq!(fs::read_to_string(mirror.path().join("ledger/current"))?, ledger);
    assert_refused(restore(&new, folder.path(), &["--accept-ledger-loss"]).await, "a new, empty place");
    new.stop_services().await?;
    new.restart_with(Service::Journal, "service = {}").await?;
    new.start_together(&[RETRIEVAL, SNAPSHOTS, AUDIT, BROKER]).await?;
    eventually("it is served", async || Ok(new.same_tenant(&tenant)?.admin().get_self().await.ok())).await?;
    delete_chats(&new, 4).await?;

    new.restart_with(Service::Journal, &mirror_at(mirror.path())).await?;
    delete_chats(&new, 1).await?;
    assert!(new.doctor().await?.of("journal ledger's mirror").starts_with("failed: the mirror has other acts"));
    assert_eq!(fs::read(mirror.path().join(format!("ledger/{ledger}/head")))?, head);
    Ok(())
}
