use std::{collections::BTreeMap, fs::File, io::Read};

use custody_proto::audit::v1::{Action, ListEventsRequest};
use custody_tests::{library::Shelves, order::*, *};
use futures::TryStreamExt;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::runtime::everything;

#[tokio::test]
async fn an_export_has_all_five_services_part_and_nothing_of_another_members() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let Sandbox { tenant, owner, .. } = &everything::fill(fleet).await?;
    let folder = tempfile::tempdir()?;
    let neighbour = tenant.member("quokka");
    let room = neighbour.chat_with("owner", Role::Contributor, &["quokka's post"]).await?;
    neighbour.artifact("Quokka", "quokka's file").await?;
    neighbour.own_memories().save(memory::note("quokka's memory")).await?;
    owner.append(&room, vec![entry::message("a wombat\n\"quoted\" é"); 100]).await?;
    owner.own_memories().save(memory::from_entry("a numbat", &room, 1)).await?;
    let lost = neighbour.chat_with("owner", Role::Contributor, &[]).await?;
    let run_id = owner.run_task(&owner.create_task(run::task(&lost)).await?.id).await?.run_id;
    let told = pb::CompleteRunRequest { notification_text: "quokka's salary".into(), ..Default::default() };
    owner.claim_run(&run_id, run::LEASE).await?.complete(told).await?;
    neighbour.unshare_conversation(&lost, "owner").await?;
    let hold = tenant.governance().place_hold(subject("owner"), "").await?;
    tenant.governance().release_hold(&hold.id).await?;
    tenant.events(ListEventsRequest { action: Action::HoldRelease.into(), ..Default::default() }, 1).await?;
    let upload = owner.artifact("Noise", tree::noise(1, 5 << 20)).await?;
    let ordered = tenant.admin().governance().order_export("owner", "TICKET-7").await?;
    let take = async |subject: &str| {
        let path = folder.path().join(subject);
        fleet.run(&["export", path.to_str().unwrap(), "--tenant", &tenant.name, "--as", subject]).await?;
        let mut archive = zip::ZipArchive::new(File::open(path)?)?;
        let mut files = BTreeMap::<String, Vec<u8>>::new();
        for index in 0..archive.len() {
            let mut file = archive.by_index(index)?;
            let name = file.name()?.into_owned();
            file.read_to_end(files.entry(name).or_default())?;
        }
        anyhow::Ok(files)
    };
    let holds = |files: &BTreeMap<_, Vec<u8>>, word: &str| {
        files.values().any(|bytes| String::from_utf8_lossy(bytes).to_lowercase().contains(word))
    };

    assert!(!holds(&take("admin").await?, "wombat"));
    assert_eq!(tenant.governance().get_order(&ordered.id).await?.state(), OrderState::Planned);
    let mut files = take("owner").await?;

    assert_eq!(tenant.governance().get_order(&ordered.id).await?.state(), OrderState::Complete);
    let manifest: Value = serde_json::from_slice(&files.remove("manifest.json").unwrap())?;
    let listed = manifest["files"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| (one["path"].as_str().unwrap(), one["sha256"].as_str().unwrap().to_owned()));
    assert_eq!(
        BTreeMap::from_iter(listed),
        BTreeMap::from_iter(files.iter().map(|(path, bytes)| (&**path, hex::encode(Sha256::digest(bytes)))))
    );
    for table in [
        "journal/tasks",
        "retrieval/memories",
        "sandbox-snapshot/snapshots",
        "audit/events",
        "credential-broker/receipts",
    ] {
        assert!(files.contains_key(&format!("{table}.jsonl")), "{table} is not in {:?}", files.keys());
    }
    let entries = serde_json::Deserializer::from_slice(&files["journal/entries.jsonl"]).into_iter::<Value>();
    assert_eq!(
        entries.filter(|row| row.as_ref().unwrap()["body"]["message"]["text"] == "a wombat\n\"quoted\" é").count(),
        100
    );
    assert!(files[&format!("journal/files/{}/1", upload.id)] == tree::noise(1, 5 << 20));
    assert!(files.iter().any(|(path, bytes)| path.ends_with(".tar") && bytes.windows(6).any(|word| word == b"launch")));
    assert!(holds(&files, "numbat") && !holds(&files, "quokka") && !holds(&files, &hold.id));
    assert_eq!(count(&tenant.erase(subject("owner")).await?.done, "exports", Fate::Exported), 1);
    Ok(())
}

#[tokio::test]
async fn no_service_gives_an_export_to_a_suspended_member_or_through_any_role_but_a_gateway() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    tenant.set_suspended("barred", true).await?;
    let others = ["worker", "operator"].into_iter().chain(Service::ALL.map(Service::name));

    for (role, reason) in
        others.map(|role| (role, Reason::RoleNotAdmitted)).chain([("gateway", Reason::MemberSuspended)])
    {
        for (service, mut part) in fleet.client(role)?.member(&tenant.name, "barred")?.export_own_data() {
            assert_eq!(part.try_next().await.reason(), reason, "{service} by {role}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn an_order_is_complete_only_when_every_part_has_been_sent_and_lets_a_suspended_member_take_it() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let folder = tempfile::tempdir()?;
    let tenant = &fleet.new_tenant().await?;
    let leaver = tenant.member("leaver");
    let path = folder.path().join("export.zip");
    leaver.artifact("Noise", tree::noise(1, 24 << 20)).await?;
    let take =
        async || fleet.run(&["export", path.to_str().unwrap(), "--tenant", &tenant.name, "--as", "leaver"]).await;
    tenant.set_suspended("leaver", true).await?;
    assert!(take().await.is_err());
    let ordered = tenant.admin().governance().order_export("leaver", "").await?;

    for (service, mut pieces) in leaver.export_own_data() {
        while pieces.try_next().await?.is_some() && service != "journal" {}
    }

    let begun = tenant.governance().get_order(&ordered.id).await?;
    assert_eq!(
        (begun.state(), Vec::from_iter(begun.awaited().map(|role| role.name()))),
        (OrderState::Running, vec!["journal".to_owned()])
    );
    tenant.governance().cancel_order(&ordered.id).await?;
    assert!(take().await.is_err());
    let ordered = tenant.admin().governance().order_export("leaver", "").await?;
    take().await?;
    assert_eq!(tenant.governance().get_order(&ordered.id).await?.state(), OrderState::Complete);
    assert_eq!(leaver.get_self().await.reason(), Reason::MemberSuspended);
    Ok(())
}

#[tokio::test]
async fn an_export_has_nothing_that_only_a_hold_keeps() -> Result<()> {
    let sandbox @ Sandbox { tenant, owner, chat, .. } = &Sandbox::new(Fleet::shared().await?).await?;
    sandbox.write("notes", "the launch moved")?;
    let snapshot = sandbox.save().await?.snapshot.id;
    let project = owner.create_project("Launch").await?.id;
    let memory = owner.own_memories().save(memory::note("a quokka")).await?;
    let work = owner.work_on(&project).in_conversation(chat);
    work.log(vec![work::event(work::Kind::Goal, "a quokka")]).await?;
    work.record(work::tried("deploy", true, "a quokka")).await?;
    work.cache(work::file("a.rs", "a quokka")).await?;
    owner.put_agent_rule(work::Scope::ProjectId(project.clone()), work::rule("pets", "a quokka")).await?;
    let shown = async || {
        export(owner).await.map(|exported| (exported.matches("a quokka").count(), exported.contains("\"file_count\"")))
    };
    assert_eq!(shown().await?, (5, true));
    tenant.governance().place_hold(subject("owner"), "").await?;

    owner.own_memories().delete(&memory.id).await?;
    owner.delete_project(&project).await?;
    owner.workspace(chat).delete(&snapshot).await?;
    tenant.indexed().await?;

    assert_eq!(shown().await?, (0, false));
    Ok(())
}

#[tokio::test]
async fn an_export_has_nothing_that_a_clean_up_would_have_removed_but_for_a_hold() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let sandbox @ Sandbox { tenant, owner, chat, .. } = &Sandbox::new(fleet).await?;
    sandbox.write("notes", "a saved quokka")?;
    sandbox.save().await?;
    owner.say(chat, "a posted quokka").await?;
    let document = owner.document("pets.txt", "a filed quokka").await?;
    owner.chat(&["a wombat"]).await?;
    tenant.governance().place_hold(subject("owner"), "").await?;
    owner.delete_conversation(chat).await?;
    owner.delete_item(&document.id).await?;
    let words = ["a saved quokka", "a posted quokka", "a filed quokka", "pets.txt", "\"file_count\"", "a wombat"];
    let shown = async || export(owner).await.map(|exported| words.map(|word| exported.contains(word)));
    assert_eq!(shown().await?, [true; 6]);

    tenant.retain(|policy| policy.deleted = days(1)).await?;
    for table in ["conversations", "items"] {
        fleet
            .sql(&format!(
                "UPDATE journal.{table} SET delete_time = delete_time - interval '2 days' WHERE tenant_id = '{}'",
                tenant.id
            ))
            .await?;
    }
    tenant.clean_up().await?;

    assert_eq!(shown().await?, [false, false, false, false, false, true]);
    assert!(fleet.dump(&tenant.id).await?.holds("a posted quokka"));
    Ok(())
}

#[tokio::test]
async fn a_summary_is_left_out_for_anothers_message_in_it_and_not_for_their_retraction() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let guest = tenant.member("guest");
    let room = owner.chat_with("guest", Role::Contributor, &["retracted"]).await?;
    owner.append(&room, [entry::retraction(1)]).await?;
    guest.append(&room, [entry::message("mine")]).await?;
    guest.append(&room, [entry::summary("a wombat", 2, 3)]).await?;
    owner.say(&room, "theirs").await?;
    guest.append(&room, [entry::summary("a quokka", 4, 5)]).await?;
    owner.delete_conversation(&room).await?;

    let exported = export(&guest).await?;
    assert_eq!((exported.contains("a wombat"), exported.contains("a quokka")), (true, false));
    Ok(())
}
