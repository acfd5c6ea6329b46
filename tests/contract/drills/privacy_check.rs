use std::fs;

use custody_tests::*;
use serde_json::Value;

/// Whether it passed, the verdicts that are not `ok`, and the page.
async fn check(fleet: &Fleet) -> Result<(bool, Vec<String>, String)> {
    let page = fleet.dir().join("report.html");
    let output = fleet.command().args(["privacy-check", "--json", "--html"]).arg(&page).output().await?;
    let rows = String::from_utf8(output.stdout)?.lines().map(str::parse).collect::<Result<Vec<Value>, _>>()?;
    assert!(rows.len() > 15, "{}", String::from_utf8_lossy(&output.stderr));
    let faults = rows
        .iter()
        .filter(|row| row["verdict"] != "ok")
        .map(|row| format!("{}: {}", row["canary"], row["verdict"]).replace('"', ""));
    Ok((output.status.success(), faults.collect(), fs::read_to_string(page)?))
}

#[tokio::test]
async fn the_privacy_check_passes_and_a_planted_leak_makes_it_fail() -> Result<()> {
    let fleet = Fleet::with(|options| (options.s3, options.vault) = (true, true)).await?;

    let (passed, faults, page) = check(&fleet).await?;

    assert!(passed && faults.is_empty(), "{faults:?}");
    for said in
        [">passed<", "journal.entries.body", "bucket snapshots", "valkey", "anchors the erasure", "Remembered secret"]
    {
        assert!(page.contains(said), "{said}");
    }
    assert_eq!(fleet.select("SELECT count(*) FROM journal.conversations").await?, ["0"]);

    let leaks = "CREATE TABLE public.copies (text bytea);
        CREATE FUNCTION public.leak() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
            IF TG_TABLE_NAME = 'projects' THEN RAISE LOG '%', NEW.name;
            ELSIF TG_TABLE_NAME = 'preferences' THEN INSERT INTO public.copies VALUES (NEW.value);
            ELSIF TG_TABLE_NAME = 'conversations' THEN NEW.title = OLD.title;
            ELSE NEW.display_name = '';
            END IF;
            RETURN NEW;
        END $$;
        CREATE TRIGGER leak BEFORE INSERT ON journal.projects FOR EACH ROW EXECUTE FUNCTION public.leak();
        CREATE TRIGGER leak BEFORE INSERT ON journal.preferences FOR EACH ROW EXECUTE FUNCTION public.leak();
        CREATE TRIGGER leak BEFORE UPDATE ON journal.conversations FOR EACH ROW EXECUTE FUNCTION public.leak();
        CREATE TRIGGER leak BEFORE UPDATE ON journal.members FOR EACH ROW EXECUTE FUNCTION public.leak()";
    fleet.sql(leaks).await?;

    let (passed, faults, page) = check(&fleet).await?;

    let expected = [
        "Display name: NOT SEEN in journal.members.display_name, where it belongs",
        "Preference: LEAK in public.copies.text",
        "Shared room's title: NOT ERASED from journal.conversations.title",
        "Project's name: LEAK in logs",
    ];
    assert_eq!(faults, expected);
    assert!(!passed && page.contains(">failed<"));
    Ok(())
}
