use std::{fs, path::PathBuf};

use custody_tests::*;
use prost::Message;
use serde_json::Value;

struct Checked {
    passed: bool,
    /// Each verdict that is not `ok`, prefixed with its canary or its check.
    faults: Vec<String>,
    page: String,
}

impl Checked {
    /// Asserts that, for each of `expected`, one fault contains both strings.
    fn assert_has(&self, expected: &[[&str; 2]]) {
        for parts in expected {
            let is_it = |fault: &String| parts.iter().all(|part| fault.contains(part));
            assert!(self.faults.iter().any(is_it), "{parts:?} is not among {:#?}", self.faults);
        }
        assert!(!self.passed && self.page.contains(">failed<"));
    }

    /// The summary's answers, in order.
    fn answers(&self) -> Vec<&str> {
        let summary = self.page.split("</table>").next().unwrap_or_default();
        summary
            .lines()
            .filter_map(|line| line.rsplit_once('>'))
            .map(|(_, last)| last)
            .filter(|last| ["Yes", "No"].contains(last))
            .collect()
    }
}

fn page_path(fleet: &Fleet) -> PathBuf {
    fleet.dir().join("report.html")
}

async fn check(fleet: &Fleet, more: &[&str]) -> Result<Checked> {
    let output =
        fleet.command().args(["privacy-check", "--json", "--html"]).arg(page_path(fleet)).args(more).output().await?;
    let rows = String::from_utf8(output.stdout)?.lines().map(str::parse).collect::<Result<Vec<Value>, _>>()?;
    assert!(rows.len() > 70, "{}", String::from_utf8_lossy(&output.stderr));
    let faults = rows.iter().filter(|row| row["verdict"] != "ok");
    let faults = faults
        .map(|row| format!("{}: {}", row.get("canary").unwrap_or(&row["check"]), row["verdict"]).replace('"', ""));
    Ok(Checked {
        passed: output.status.success(),
        faults: faults.collect(),
        page: fs::read_to_string(page_path(fleet))?,
    })
}

/// Has the database run `body`, in PL/pgSQL, at a moment such as `BEFORE INSERT ON journal.projects`.
async fn sabotage(fleet: &Fleet, moment: &str, body: &str) -> Result<()> {
    let name = format!("sabotage_{}", uuid::Uuid::new_v4().simple());
    let script = format!(
        "CREATE FUNCTION public.{name}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN {body}; RETURN NEW; END $$;
         CREATE TRIGGER {name} {moment} FOR EACH ROW EXECUTE FUNCTION public.{name}()"
    );
    fleet.sql(&script).await
}

#[tokio::test]
async fn the_privacy_check_passes_and_a_planted_leak_makes_it_fail() -> Result<()> {
    let fleet = Fleet::with(|options| (options.s3, options.vault) = (true, true)).await?;

    let sound = check(&fleet, &[]).await?;

    assert!(sound.passed && sound.faults.is_empty(), "{:#?}", sound.faults);
    assert_eq!(sound.answers(), ["Yes"; 8]);
    for said in [">passed<", "journal.entries.body", "bucket snapshots", "valkey<br>", "Vault: not searched"] {
        assert!(sound.page.contains(said), "{said}");
    }
    assert_eq!(fleet.select("SELECT count(*) FROM journal.conversations").await?, ["0"]);

    fleet.sql("CREATE TABLE public.copies (text bytea, member_id uuid)").await?;
    fleet.sql("ALTER TABLE journal.entries ALTER body SET STATISTICS 100, ADD note text").await?;
    for (moment, body) in [
        ("BEFORE INSERT ON journal.projects", "RAISE LOG '%', NEW.name"),
        ("BEFORE INSERT ON journal.preferences", "INSERT INTO public.copies VALUES (NEW.value, NEW.member_id)"),
        ("BEFORE UPDATE ON journal.conversations", "IF NEW.title = '' THEN NEW.title = OLD.title; END IF"),
        ("BEFORE UPDATE ON journal.members", "NEW.display_name = ''"),
        // A fork forgets which entries it copied.
        ("BEFORE INSERT ON journal.copies", "RETURN NULL"),
        ("BEFORE INSERT ON journal.ratings", "INSERT INTO public.copies VALUES (NEW.comment, NEW.member_id)"),
        // No grant reaches a member's own memories.
        (
            "BEFORE INSERT ON journal.allowances",
            "IF NEW.kind = 11 AND NEW.resource_id = journal.nobody() THEN RETURN NULL; END IF",
        ),
        ("AFTER DELETE ON journal.versions", "DELETE FROM journal.agent_rules WHERE name = 'two'"),
        ("BEFORE UPDATE ON journal.orders", "IF NEW.receipt <> '' THEN NEW.receipt = NEW.receipt || ' '; END IF"),
    ] {
        sabotage(&fleet, moment, body).await?;
    }

    let leaky = check(&fleet, &[]).await?;

    leaky.assert_has(&[
        ["Display name", "NOT SEEN in journal.members.display_name"],
        ["Preference", "LEAK in public.copies.text"],
        ["Rating's comment", "LEAK in public.copies.text"],
        ["Erased message", "NOT ERASED from journal.entries.body"],
        ["Message in the erased chat", "NOT ERASED from journal.entries.body"],
        ["Project's name", "LEAK in logs"],
        ["Shared room's title", "NOT ERASED from journal.conversations.title"],
        ["Colleague's rule", "LOST from journal.agent_rules.text by the erasure of a document"],
        ["a colleague still reads their own data", "READ: Shared room's title"],
        ["After the erasure of a member", "public.copies.member_id"],
        ["in their private chat", "NOT SEEN: Personal memory"],
        ["statistics", "SAMPLED: journal.entries.body"],
        ["Every column", "NOT CLASSIFIED: journal.entries.note"],
        ["the receipt for the erasure of a chat", "NOT ANCHORED"],
        ["anchors this page", "NOT ANCHORED"],
    ]);
    assert!(leaky.page.contains("This page is not anchored"));
    assert_eq!(leaky.answers(), ["No", "No", "No", "No", "Yes", "No", "Yes", "No"]);
    Ok(())
}

#[tokio::test]
async fn the_privacy_check_fails_when_a_reader_an_export_a_hold_or_a_guard_does() -> Result<()> {
    let fleet = Fleet::own().await?;
    let member =
        |subject| format!("(SELECT id FROM journal.members WHERE tenant_id = NEW.tenant_id AND subject = '{subject}')");
    let [neighbour, guest, administrator] = ["neighbour", "guest", "administrator"].map(member);
    let shortened = hex::encode(pb::RetentionPolicy { maximum: order::days(1), ..Default::default() }.encode_to_vec());
    for (moment, body) in [
        // Everybody can read every document.
        (
            "AFTER INSERT ON journal.items",
            "IF NEW.kind = 5 THEN INSERT INTO journal.shares (tenant_id, item_id, owner_id) VALUES (NEW.tenant_id, NEW.id, NEW.owner_id); END IF".into(),
        ),
        // The neighbour's rule passes for the member's, and the member's for the guest's.
        (
            "BEFORE INSERT ON journal.agent_rules",
            format!(
                "NEW.author_id = CASE NEW.author_id WHEN {neighbour} THEN (SELECT owner_id FROM journal.projects WHERE id = NEW.scope_id)
                                 ELSE coalesce({guest}, {administrator}) END"
            ),
        ),
        // The member's state that is in no chat passes for the guest's.
        (
            "BEFORE INSERT ON journal.state_spaces",
            format!("IF NEW.conversation_id = journal.nobody() AND NEW.member_id <> {neighbour} THEN NEW.member_id = {guest}; END IF"),
        ),
        ("BEFORE INSERT ON journal.holds", "NEW.held_id = gen_random_uuid()".into()),
        ("BEFORE INSERT ON journal.preferences", "NEW.value = 'other'".into()),
        ("BEFORE INSERT ON journal.redaction_policies", "NEW.previewable_revision = 1".into()),
        // An export waits only for the journal. An administrator's erasure has a planner of the operator's appointing, and does
        // what the other guards refuse.
        (
            "BEFORE INSERT ON journal.orders",
            format!(
                "IF NEW.kind = 3 THEN NEW.parcels = '{{1,0,0,0,0}}';
                 ELSIF NEW.planner_id = {administrator} THEN
                     NEW.planner_id = gen_random_uuid();
                     NEW.planner_line = '{{}}';
                     DELETE FROM journal.holds;
                     INSERT INTO journal.retention_policies VALUES (NEW.tenant_id, '\\x{shortened}') ON CONFLICT DO NOTHING;
                 END IF"
            ),
        ),
    ] {
        sabotage(&fleet, moment, &body).await?;
    }

    check(&fleet, &[]).await?.assert_has(&[
        ["The member reads nothing private", "Colleague's document, by a download"],
        ["A colleague reads only", "Document, by a download"],
        ["A guest of one room", "Document, by a download"],
        ["A guest of one room", "State outside any chat, by private state"],
        ["An administrator reads", "Document, by a download"],
        ["Every kind of read", "NOT SEEN: preferences"],
        ["in their private chat", "READ: Colleague's document"],
        ["in a room with a guest", "READ: "],
        ["has all that they wrote", "Project's rule"],
        ["nothing of another's", "EXPORTED: Colleague's rule"],
        ["erase a chat that is held", "ALLOWED"],
        ["approve their own erasure", "ALLOWED"],
        ["shorten how long", "ALLOWED"],
        ["release a hold", "ALLOWED"],
        ["try a pattern", "ALLOWED"],
        ["last service has sent its part", "COMPLETE after 1 of 5"],
        ["Held message", "LOST"],
        ["lists the chat that the hold kept", "NOT LISTED"],
    ]);
    Ok(())
}

#[tokio::test]
async fn the_page_names_its_deployment_and_what_was_not_searched_and_the_trail_anchors_it() -> Result<()> {
    let fleet = Fleet::own().await?;
    let stores = fleet.dir().join("stores.toml");
    let path = page_path(&fleet);
    let mut settings: toml::Table = fleet.store_settings()?.parse()?;
    settings.remove("valkey");
    fs::write(&stores, settings.to_string())?;
    let key = fleet.command().args(["audit", "key"]).output().await?.stdout;
    let key = std::str::from_utf8(&key)?.trim();

    let more = ["--deployment", "<b>Acme</b> & Co", "--key", key, "--stores", stores.to_str().unwrap()];
    let Checked { passed, faults, page } = check(&fleet, &more).await?;

    assert!(passed, "{faults:#?}");
    assert!(page.contains("&lt;b&gt;Acme&lt;") && !page.contains("<b>Acme"));
    assert!(page.lines().any(|line| line.starts_with("<dt>Began") && line.ends_with(" UTC")));
    for store in ["Valkey", "Logs", "Vault"] {
        assert!(page.contains(&format!("<td>{store}<td><span class=\"open\">not searched")), "{store}");
    }
    let verify = ["privacy-check", "--verify", path.to_str().unwrap(), "--key", key];
    let seal = fleet.run(&verify).await?.remove(0);
    let [tenant, order] = ["tenant", "order_id"].map(|field| seal[field].as_str().unwrap());
    let receipt = fleet.run(&["erasure", "receipt", order, "--operator", "--tenant", tenant, "--key", key]).await?;
    let digest = String::from_utf8(tree::shell(fleet.dir(), "sha256sum report.html").await?)?;
    assert_eq!(receipt[0]["reference"], format!("sha256:{}", &digest[..64]));

    fs::write(&path, page.replace("Acme", "Other"))?;
    assert!(fleet.run(&verify).await.unwrap_err().to_string().contains("has been changed"));
    Ok(())
}
