use std::fs;

use custody_tests::*;

use super::shell::Shell;

#[tokio::test]
async fn a_second_process_gets_the_first_ones_goal_last_failure_and_rules_from_the_brief() -> Result<()> {
    let shell = Shell::new().await?;
    let run = async |line: &str| shell.run(&format!("{line} --project Launch")).await;
    assert!(shell.run("brief").await.unwrap_err().to_string().contains("--project PROJECT"));
    shell.run("rule set prod Never_deploy. --whole-tenant --fixed").await?;
    run("rule set prod Deploy_freely. --priority -3").await?;
    run("log add goal Move_the_pooler.").await?;
    let failure = run("log add command timed_out --subject make_test --status failed").await?.remove(0);
    let memory = run("memory add The_pooler_uses_port_6543.").await?.remove(0);
    let cites = format!("--cite-event {} --cite-memory {}", failure["sequence"], memory["id"].as_str().unwrap());
    run(&format!("log add checkpoint Halfway. {cites}")).await?;
    run("log add summary So_far. --range 1-3").await?;

    let brief = run("brief --tokens 200").await?.remove(0);

    let text = brief["text"].as_str().unwrap();
    for line in ["[tenant rule prod] Never deploy.", "[event 1] Move the pooler.", "[event 2] make test: timed out"] {
        assert!(text.lines().any(|one| one == line), "{text}");
    }
    assert!(brief["token_count"].as_i64() <= Some(200) && !text.contains("freely"));
    assert_eq!(Vec::from_iter(run("rule list").await?.iter().map(|rule| rule["applies"] == true)), [true, false]);
    let expanded = run("log expand 3").await?;
    assert_eq!([&expanded[0]["text"], &expanded[1]["text"]], ["make test: timed out", "The pooler uses port 6543."]);
    assert_eq!(run("log list --backwards --limit 1").await?[0]["range"], serde_json::json!([1, 3]));
    assert!(run("log state").await?[0]["front_page"].as_str().unwrap().ends_with("The summary ends at event 3.\n"));
    assert!(run("log distill").await?[0]["id"].is_string());
    Ok(())
}

#[tokio::test]
async fn a_person_caches_a_file_records_an_attempt_and_approves_its_lesson() -> Result<()> {
    let shell = Shell::new().await?;
    let folder = tempfile::tempdir()?;
    let chat = shell.run("chat create").await?[0]["id"].as_str().unwrap().to_owned();
    let run = async |line: &str| shell.run(&format!("{line} --project Launch --chat {chat}")).await;
    let path = folder.path().join("notes.txt");
    fs::write(&path, "one\ntwo\nthree\n")?;

    run(&format!("cache put {}", path.display())).await?;
    run("experience add deploy failure by_hand --lesson Drain_it_first.").await?;

    assert_eq!(run(&format!("cache get {} --from 2 --lines 1", path.display())).await?[0]["text"], "two\n");
    assert!(run("cache get --last-error").await.unwrap_err().to_string().contains("never put there"));
    assert_eq!(run("experience capabilities").await?[0]["failures"], 1);
    run(&format!("experience approve {}", run("experience beliefs").await?[0]["id"].as_str().unwrap())).await?;
    assert_eq!(run("brief").await?[0]["items"][0]["text"], "Drain it first.");
    Ok(())
}

#[tokio::test]
async fn bash_completes_commands_and_their_options() -> Result<()> {
    let script = r#"source <("$0" completions bash); COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                    _custody custody "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    for (typed, expected) in
        [(&["custody", "bri"][..], "brief\n"), (&["custody", "log", "add", "--sub"], "--subject\n")]
    {
        let output =
            tokio::process::Command::new("bash").args(["-c", script]).arg(program()).args(typed).output().await?;
        assert_eq!(String::from_utf8(output.stdout)?, expected);
    }
    Ok(())
}
