use custody_tests::{library::Shelves, memory::*, order::*, *};
use object_store::ObjectStoreExt;
use serde_json::Value;

use crate::runtime::pocket::{self, Pocket};

/// The places with each verdict.
struct Verified {
    rows: Vec<Value>,
    passed: bool,
    notes: String,
}

impl Verified {
    fn places(&self, verdict: &str) -> Vec<&str> {
        self.rows.iter().filter(|row| row["verdict"] == verdict).filter_map(|row| row["place"].as_str()).collect()
    }

    #[track_caller]
    fn assert_clean(&self) {
        assert!(self.passed && self.places("REMAINS").is_empty(), "{:?} {}", self.places("REMAINS"), self.notes);
    }

    #[track_caller]
    fn assert_has(&self, verdict: &str, places: &[&str]) {
        let found = self.places(verdict);
        assert!(places.iter().all(|place| found.contains(place)), "{found:#?} {}", self.notes);
        assert_eq!(self.passed, self.places("REMAINS").is_empty());
    }
}

async fn verify(fleet: &Fleet, order: &Order) -> Result<Verified> {
    let output = fleet.command().args(["erasure", "verify", "--json", &order.id]).output().await?;
    assert!(matches!(output.status.code(), Some(0 | 1)));
    let rows = String::from_utf8(output.stdout)?.lines().map(str::parse).collect::<Result<_, _>>()?;
    Ok(Verified { rows, passed: output.status.success(), notes: String::from_utf8(output.stderr)? })
}

/// Returns a script that puts back the tenant's rows of these tables as they are now, bypassing foreign keys and
/// triggers.
async fn copy_of(fleet: &Fleet, tenant: &Tenant, tables: &[&str]) -> Result<String> {
    let mut script = "SET session_replication_role = replica;".to_owned();
    for table in tables {
        let own = format!("{table} t WHERE tenant_id = '{}'", tenant.id);
        let rows =
            fleet.select(&format!("SELECT quote_literal(coalesce(json_agg(t), '[]')) FROM {own}")).await?.remove(0);
        script += &format!(
            "DELETE FROM {own}; INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, {rows});"
        );
    }
    Ok(script)
}

#[tokio::test]
async fn verify_passes_a_members_erasure_and_finds_each_planted_leftover() -> Result<()> {
    let fleet = Fleet::own().await?;
    let sandbox @ Sandbox { tenant, owner, chat, store, .. } = &Sandbox::new(&fleet).await?;
    let neighbour = tenant.member("neighbour");
    sandbox.write("file", "quokka")?;
    sandbox.save().await?;
    owner.say(chat, "quokka").await?;
    owner.set_preference("pet", Some("quokka")).await?;
    owner.document("Pets", "a quokka").await?;
    let room = neighbour.chat_with("owner", Role::Contributor, &["wombat"]).await?;
    owner.say(&room, "quokka").await?;
    neighbour.own_memories().save(from_entry("they have a quokka", &room, 2)).await?;
    tenant.indexed().await?;
    let tables = [
        "journal.entries",
        "journal.versions",
        "journal.preferences",
        "retrieval.segments",
        "retrieval.memories",
        "retrieval.origins",
    ];
    let rows = copy_of(&fleet, tenant, &tables).await?;
    let keys = fleet.keys(&tenant.id).await?;
    let planned = tenant.plan(subject("owner")).await?;
    assert!(verify(&fleet, &planned).await?.notes.contains("not complete"));

    let order = tenant.apply(&planned).await?;

    let sound = verify(&fleet, &order).await?;
    sound.assert_clean();
    sound.assert_has("stays", &["journal.entries.author_id", "journal.erased.id", "journal.orders.member_id"]);

    fleet.sql(&rows).await?;
    for key in keys {
        store.put(&key.into(), "left".into()).await?;
    }
    fleet.sql("ALTER TABLE journal.entries ALTER body SET STATISTICS 100; ANALYZE journal.entries").await?;
    fleet.sql("ALTER TABLE journal.entries ALTER body SET STATISTICS 0").await?;
    fleet.sql(&format!("CREATE TABLE public.copies AS SELECT ARRAY['{chat}'::uuid] AS chats")).await?;
    verify(&fleet, &order).await?.assert_has(
        "REMAINS",
        &[
            "journal.entries.conversation_id",
            "journal.entries.author_id",
            "journal.versions.item_id",
            "journal.preferences.member_id",
            "retrieval.segments.scope_id",
            "retrieval.segments of erased entries",
            "retrieval.memories derived from what was erased",
            "public.copies.chats",
            "pg_stats of journal.entries.body",
            "bucket library",
            "bucket snapshots",
        ],
    );

    // As if the order had buried this room, and left its presence.
    assert!(neighbour.set_presence(&room, pb::Presence { here: true, ..Default::default() }).await?);
    let burial = format!(
        "INSERT INTO journal.erased (tenant_id, id, order_id) VALUES ('{}', '{room}', '{}')",
        tenant.id, order.id
    );
    fleet.sql(&burial).await?;
    verify(&fleet, &order).await?.assert_has("REMAINS", &["valkey"]);

    for schema in ["journal", "retrieval", "sandbox_snapshot", "credential_broker", "audit"] {
        fleet.sql(&format!("UPDATE {schema}.erased SET order_id = NULL")).await?;
    }
    let unlinked = verify(&fleet, &order).await?;
    unlinked.assert_has("REMAINS", &["journal.preferences.member_id", "bucket library"]);
    assert!(unlinked.notes.contains("only its target is known"), "{}", unlinked.notes);
    Ok(())
}

#[tokio::test]
async fn verify_finds_what_an_erased_entry_or_tenant_left() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let chat = owner.chat(&["quokka", "wombat"]).await?;
    let summary = |text: &str, last_sequence| {
        let summary = pb::Summary { text: text.into(), first_sequence: 1, last_sequence, ..Default::default() };
        let entries = vec![pb::Entry { content: Some(pb::entry::Content::Summary(summary)), ..Default::default() }];
        owner.append_entries(pb::AppendEntriesRequest { conversation_id: chat.clone(), entries, ..Default::default() })
    };
    summary("a quokka", 2).await?;
    owner.own_memories().save(from_entry("a quokka", &chat, 1)).await?;
    tenant.indexed().await?;
    let tables = ["journal.entries", "retrieval.passages", "retrieval.memories", "retrieval.origins"];
    let rows = copy_of(fleet, &tenant, &tables).await?;

    let chosen = pb::ChosenEntries { conversation_id: chat.clone(), sequences: vec![1], ..Default::default() };
    let order = tenant.erase(Target::Entries(chosen)).await?;
    owner.say(&chat, "numbat").await?;
    summary("a wombat and a numbat", 4).await?;
    tenant.indexed().await?;

    verify(fleet, &order).await?.assert_clean();
    fleet.sql(&rows).await?;
    let places = [
        "journal.entries.id",
        "journal.entries that sum up erased entries",
        "retrieval.passages.entry_id",
        "retrieval.memories derived from what was erased",
    ];
    verify(fleet, &order).await?.assert_has("REMAINS", &places);

    let order = tenant.erase(Target::Tenant(true)).await?;
    verify(fleet, &order).await?.assert_clean();
    fleet.sql(&rows).await?;
    fleet.object_store()?.put(&format!("library/{}/stray", tenant.id).into(), "left".into()).await?;
    verify(fleet, &order).await?.assert_has("REMAINS", &["journal.entries.tenant_id", "bucket library"]);
    Ok(())
}

#[tokio::test]
async fn verify_finds_the_copies_state_and_ratings_that_each_kind_of_erasure_left() -> Result<()> {
    let fleet = Fleet::shared().await?;
    for kind in ["entry", "conversation", "member"] {
        let tenant = fleet.new_tenant().await?;
        let [owner, guest] = ["owner", "guest"].map(|subject| tenant.member(subject));
        let chat = owner.chat_with("guest", Role::Viewer, &[]).await?;
        Pocket::fill(&owner, &chat).await?;
        let fork = guest.fork_conversation(pocket::fork(&chat)).await?.id;
        guest.rate_answer(&fork, 1, pb::Verdict::Bad, "a quokka").await?;
        guest.write_state(pocket::write(&fork, [state::put("step", "a quokka")])).await?;
        guest.own_memories().save(from_entry("a quokka", &fork, 1)).await?;
        tenant.indexed().await?;
        let tables = [
            "journal.entries",
            "journal.ratings",
            "journal.state_spaces",
            "journal.state_records",
            "retrieval.memories",
            "retrieval.origins",
        ];
        let rows = copy_of(fleet, &tenant, &tables).await?;
        let first = pb::ChosenEntries { conversation_id: chat.clone(), sequences: vec![1], ..Default::default() };
        let (target, own): (_, &[&str]) = match kind {
            "entry" => (Target::Entries(first), &["journal.entries.id"]),
            "conversation" => {
                (conversation(&chat), &["journal.state_spaces.conversation_id", "journal.ratings.conversation_id"])
            }
            _ => (subject("owner"), &["journal.state_spaces.member_id", "journal.ratings.member_id"]),
        };

        let order = tenant.erase(target).await?;

        let sound = verify(fleet, &order).await?;
        sound.assert_clean();
        if kind == "conversation" {
            sound.assert_has("stays", &["journal.conversations.bound_id", "journal.copies.source_id"]);
        } else {
            // State that is written afterwards cannot repeat what was erased.
            guest.write_state(pocket::write(&fork, [state::put("step", "a wombat")])).await?;
            verify(fleet, &order).await?.assert_clean();
        }
        fleet.sql(&rows).await?;
        let left = verify(fleet, &order).await?;
        left.assert_has("REMAINS", own);
        left.assert_has(
            "REMAINS",
            &[
                "journal.entries that are copies of erased entries",
                "journal.ratings of erased entries",
                "journal.state_records that could repeat erased entries",
                "retrieval.memories derived from what was erased",
            ],
        );
    }
    Ok(())
}

#[tokio::test]
async fn verify_tells_what_a_hold_kept_from_what_a_later_hold_would_hide() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let sandbox @ Sandbox { tenant, owner, chat, .. } = &Sandbox::new(fleet).await?;
    sandbox.write("file", "quokka")?;
    sandbox.save().await?;
    owner.say(chat, "quokka").await?;
    owner.attach(chat, &owner.document("Pets", "a quokka").await?).await?;
    Pocket::fill(owner, chat).await?;
    owner.own_memories().save(from_entry("a quokka", chat, 1)).await?;
    tenant.indexed().await?;
    let rows = copy_of(fleet, tenant, &["journal.entries"]).await?;
    let hold = tenant.governance().place_hold(conversation(chat), "").await?;

    let order = tenant.erase(subject("owner")).await?;

    let held = verify(fleet, &order).await?;
    held.assert_clean();
    held.assert_has("held", &["journal.entries.author_id", "journal.items.owner_id", "bucket snapshots"]);

    tenant.governance().release_hold(&hold.id).await?;
    eventually("the release has finished the erasure", async || {
        let released = verify(fleet, &order).await?;
        Ok((released.passed && released.places("held").is_empty()).then_some(()))
    })
    .await?;

    tenant.governance().place_hold(Target::Tenant(true), "").await?;
    fleet.sql(&rows).await?;
    verify(fleet, &order).await?.assert_has("REMAINS", &["journal.entries.conversation_id"]);
    Ok(())
}
