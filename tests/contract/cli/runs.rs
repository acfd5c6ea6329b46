use std::{path::Path, time::SystemTime};

use custody_tests::{run::*, *};
use futures::TryStreamExt;
use tokio::process::Command;

/// Runs a script in which `custody` acts as the owner, and `$chat` is the room's. Returns its lines.
async fn script(room: &Room<'_>, script: &str) -> Result<Vec<String>> {
    let program = program();
    let dir = room.fleet.dir();
    let tenant = &room.tenant.name;
    let chat = &room.chat;
    let start = format!(
        r#"chat={chat}; custody() {{ {program:?} --dir {dir:?} --tenant {tenant} --as "${{as:-owner}}" "$@"; }}
           field() {{ grep -o "\"$1\":[^,}}]*"; }}"#
    );
    let printed = tree::shell(Path::new("."), &format!("{start}\n{script}")).await?;
    Ok(String::from_utf8(printed)?.lines().map(str::to_owned).collect())
}

#[tokio::test]
async fn the_commands_schedule_a_task_and_do_its_run() -> Result<()> {
    let room = Room::shared().await?;
    let commands = r#"
        task=$(custody task create "Count down." --cron "0 9 1 1 *" --zone Europe/Paris --chat $chat --attempts 2 --retry-delay 0s)
        custody task pause $task --json | field state
        custody task resume $task --json | field state
        run=$(custody task run $task)
        (export CUSTODY_CLAIM=$(custody run claim); custody run complete --failed timed_out --retry --json | field state)
        (export CUSTODY_CLAIM=$(custody run claim $run)
         custody run context --json | field instructions
         custody run renew > /dev/null
         custody chat say $chat "Twelve days." > /dev/null
         custody chat read $chat | grep -c Twelve
         custody run complete --notify Posted --json | field attempts)
        custody notification read "$(custody notification list --unread | awk 'NR == 2 { print $1 }')" --json | field text
        custody task delete $task
        custody task occurrences $task --json | field kind
        custody run list --task $task --json | field state"#;

    let expected = [
        r#""state":"paused""#,
        r#""state":"scheduled""#,
        r#""state":"queued""#,
        r#""instructions":"Count down.""#,
        "1",
        r#""attempts":2"#,
        r#""text":"Posted""#,
        "Deleted. Its history stays.",
        r#""kind":"requested""#,
        r#""state":"succeeded""#,
    ];
    assert_eq!(script(&room, commands).await?, expected);
    assert_eq!(room.owner.texts(&room.chat).await?[1], "Twelve days.");
    Ok(())
}

#[tokio::test]
async fn a_command_that_is_refused_says_why() -> Result<()> {
    let room = Room::shared().await?;
    let operation = new_id();
    let general = "general=$(custody chat create --profile general)";
    let approved = format!("as=admin custody public-search approve {operation}");
    for (before, command, expected) in [
        (general, "custody task create x --at now --chat $general", "General room cannot run tasks"),
        (&approved, &format!("custody run start --chat $chat --allow operation:{operation}"), "only a General room"),
        (":", "custody task create x --cron hourly", "five fields"),
        (":", "custody task create x --cron '0 22-2 * * *'", "runs backwards"),
        (":", "custody task create x --at '2027-03-04 09:30'", "with its offset"),
        (":", "custody run claim", "no task's run is waiting"),
        ("export CUSTODY_CLAIM=", "custody chat say $chat hello", "holds no token"),
    ] {
        let printed = script(&room, &format!("{before}; if {command} 2>&1; then exit 1; fi")).await?.concat();
        assert!(printed.contains(expected), "{command}: {printed}");
    }
    Ok(())
}

#[tokio::test]
async fn the_example_worker_takes_a_turn_and_serves_a_task() -> Result<()> {
    // It claims in every tenant, so it gets a fleet to itself.
    let fleet = Fleet::own().await?;
    let room @ Room { owner, chat, tenant, .. } = &Room::new(&fleet).await?;
    let example = || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_example-worker"));
        command.envs(fleet.environment()).env("CUSTODY_TENANT", &tenant.name).kill_on_drop(true);
        command
    };
    let run = owner.start_turn(turn(chat, &[])).await?;

    assert!(example().arg(&run.id).output().await?.status.success());
    let _serving = example().stdout(std::process::Stdio::null()).spawn()?;
    owner.create_task(pb::Task { schedule: once(SystemTime::now()), ..task(chat) }).await?;

    let told = eventually("the task is done", async || Ok(owner.list_notifications(true).try_next().await?)).await?;
    assert_eq!(told.text, "I have read 2 entries.");
    assert_eq!(owner.texts(chat).await?[1..], ["I have read 1 entries.", "I have read 2 entries."]);
    let trace =
        format!("custody run trace {0} --json | field kind; custody run follow {0} 1 --json | field state", run.id);
    assert_eq!(script(room, &trace).await?, [r#""kind":"model_call""#, r#""state":"available""#]);
    Ok(())
}
