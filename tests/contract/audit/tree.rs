use std::fs;

use custody_tests::*;
use custody_trail::{Keys, hashes, is_consistent, is_included, leaf};
use object_store::ObjectStoreExt;

/// A tenant with a few events, and the checkpoint in the bucket that covers them.
struct Trail {
    fleet: &'static Fleet,
    tenant: Tenant,
    key: String,
    folder: tempfile::TempDir,
}

impl Trail {
    async fn new() -> Result<Self> {
        let fleet = Fleet::shared().await?;
        let key = fleet.run(&["audit", "key"]).await?[0]["key"].as_str().unwrap().to_owned();
        let trail = Self { fleet, tenant: fleet.new_tenant().await?, key, folder: tempfile::tempdir()? };
        trail.grow().await.map(|_| trail)
    }

    async fn grow(&self) -> Result<custody_trail::Checkpoint> {
        let mut chat = String::new();
        for _ in 0..5 {
            chat = self.tenant.admin().chat(&[]).await?;
        }
        let filter = custody_proto::audit::v1::ListEventsRequest { resource_id: chat, ..Default::default() };
        let last = self.tenant.events(filter, 1).await?[0].position as u64;
        let keys = Keys::new(std::slice::from_ref(&self.key))?;
        let served = eventually("a checkpoint covers them", async || {
            Ok(keys
                .open(&self.tenant.governance().get_checkpoint().await?.checkpoint)
                .ok()
                .filter(|found| found.size > last))
        });
        served.await?;
        let note = self
            .fleet
            .object_store()?
            .get(&format!("audit/{}/checkpoint", self.tenant.id).into())
            .await?
            .bytes()
            .await?;
        fs::write(self.path("checkpoint"), &note)?;
        keys.open(str::from_utf8(&note)?)
    }

    fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    async fn run(&self, arguments: &[&str]) -> Result<Vec<serde_json::Value>> {
        self.fleet.run(&[&["audit"], arguments, &["--tenant", &self.tenant.name, "--as", "admin"]].concat()).await
    }

    async fn export(&self, arguments: &[&str]) -> Result<Vec<String>> {
        Ok(self.run(&[&["export"], arguments].concat()).await?.iter().map(ToString::to_string).collect())
    }

    async fn verify(&self, more: &[&str]) -> Result<serde_json::Value> {
        Ok(self
            .run(&[&["verify", "--key", &self.key, "--checkpoint", &self.path("checkpoint")], more].concat())
            .await?
            .remove(0))
    }

    async fn verify_lines(&self, lines: &[String]) -> Result<serde_json::Value> {
        fs::write(self.path("export"), lines.join("\r\n"))?;
        self.verify(&[&self.path("export")]).await
    }
}

#[tokio::test]
async fn an_export_verifies_offline_unless_an_event_is_changed_removed_moved_or_cut_off() -> Result<()> {
    let trail = Trail::new().await?;
    let cursor = ["--cursor-file", &trail.path("cursor")];
    let early = trail.export(&cursor).await?;
    let size = trail.grow().await?.size;
    let lines = trail.export(&[]).await?;

    assert!(trail.verify_lines(&lines).await?["size"].as_u64() >= Some(size));
    trail.verify_lines(&[early.clone(), trail.export(&cursor).await?].concat()).await?;

    let tamperings: [fn(&mut Vec<String>); 6] = [
        |lines| lines[3] = lines[3].replace("\"count\":0", "\"count\":1"),
        |lines| drop(lines.remove(3)),
        |lines| lines.swap(3, 4),
        |lines| drop(lines.remove(1)),
        |lines| lines.truncate(4),
        Vec::clear,
    ];
    let tampered = tamperings.map(|tamper| {
        let mut lines = lines.clone();
        tamper(&mut lines);
        lines
    });
    // The last two are each signed, and cut at one end.
    fs::write(trail.path("cursor"), trail.tenant.governance().export_events(Default::default()).await?.next_cursor)?;
    for (at, changed) in tampered.into_iter().chain([early, trail.export(&cursor).await?]).enumerate() {
        let refusal = trail.verify_lines(&changed).await.expect_err(&at.to_string());
        assert!(changed != lines && refusal.to_string().contains("does not verify"), "{at}: {refusal}");
    }
    Ok(())
}

#[tokio::test]
async fn the_live_trail_fails_once_its_table_is_edited() -> Result<()> {
    for change in [
        "UPDATE audit.events SET count = 9 WHERE position = 2",
        "DELETE FROM audit.events WHERE position = 2",
        "DELETE FROM audit.events WHERE position < 2",
        "DELETE FROM audit.events WHERE true",
    ] {
        let trail = Trail::new().await?;
        trail.verify(&[]).await?;
        trail.fleet.sql(&format!("{change} AND tenant_id = '{}'", trail.tenant.id)).await?;
        let refusal = trail.verify(&[]).await.expect_err(change);
        assert!(refusal.to_string().contains("does not verify"), "{change}: {refusal}");
    }
    Ok(())
}

#[tokio::test]
async fn expiry_takes_a_prefix_and_the_tree_still_proves_inclusion_and_consistency() -> Result<()> {
    let trail = Trail::new().await?;
    let old = trail.grow().await?;
    let governance = trail.tenant.governance();
    trail.tenant.retain(|policy| (policy.audit, policy.audit_floor) = (order::SECOND, order::SECOND)).await?;
    let expiry = eventually("the events are a second old", async || {
        Ok(Some(trail.tenant.preview().await?)
            .filter(|preview| order::count(&preview.planned, "events", order::Fate::Removed) >= old.size as i64))
    });

    let removed = order::count(&trail.tenant.apply(&expiry.await?).await?.done, "events", order::Fate::Removed);

    let new = trail.grow().await?;
    assert_eq!(trail.verify(&[]).await?["first_position"], removed);
    assert_eq!(trail.verify_lines(&trail.export(&[]).await?).await?["first_position"], removed);
    let proof = hashes(&governance.get_consistency_proof(old.size as i64, new.size as i64).await?).unwrap();
    assert!(is_consistent(&proof, (old.size, old.root), (new.size, new.root)));
    let events = governance.export_events(Default::default()).await?.events;
    assert!(
        events
            .iter()
            .any(|event| event.action() == custody_proto::audit::v1::Action::TrailExpire && event.count == removed)
    );
    for event in events.iter().filter(|event| (event.position as u64) < new.size) {
        let proof = hashes(&governance.get_inclusion_proof(&event.id, new.size as i64).await?.hashes).unwrap();
        assert!(is_included(&proof, (event.position as u64, leaf(event)), (new.size, new.root)));
    }
    Ok(())
}
