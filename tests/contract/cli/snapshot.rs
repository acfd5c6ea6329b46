use custody_client::snapshot::Which;
use custody_tests::{tree::*, *};
use tempfile::TempDir;

/// Runs a script in an empty folder, where `snapshot` is the command for this sandbox and `$SANDBOX` is its folder.
async fn run(sandbox: &Sandbox, script: &str) -> Result<(TempDir, String)> {
    let fleet = Fleet::shared().await?;
    let home = TempDir::new()?;
    let program = program();
    let dir = fleet.dir();
    let tenant = &sandbox.tenant.name;
    let chat = &sandbox.chat;
    let start = format!(
        "export XDG_STATE_HOME=$PWD/state; SANDBOX={:?}; snapshot() {{ {program:?} --dir {dir:?} --tenant {tenant} --as owner snapshot \"$@\" --chat {chat}; }}",
        sandbox.folder()
    );
    let printed = shell(home.path(), &format!("{start}\n{script}")).await?;
    Ok((home, String::from_utf8(printed)?))
}

#[tokio::test]
async fn the_commands_save_browse_restore_and_delete() -> Result<()> {
    let sandbox = Sandbox::shared().await?;
    sandbox.shell(r"echo one > file; touch $'odd\xff\e[2J' junk.log; mkfifo fifo").await?;
    let script = r#"
        printf '\xef\xbb\xbf*.log\r\n\r\n# a comment\r\n' > excludes
        first=$(snapshot save "$SANDBOX" --parent none --exclude-from excludes 2> notes)
        grep -c 'skipped.*fifo' notes
        snapshot files | awk 'NR > 1 { print $NF }'
        rm "$SANDBOX"/{fifo,junk.log}; echo two > "$SANDBOX/file"
        snapshot save "$SANDBOX" --parent "$first" > /dev/null
        snapshot diff "$first" --json
        snapshot cat file --snapshot "$first"
        snapshot export --compression gzip | snapshot import - --compression gzip > /dev/null
        snapshot verify --json | grep -o '"whole":true'
        test "$(snapshot restore out)" = "$(snapshot list | awk 'NR == 2 { print $1 }')"
        snapshot workspace --keep-last 2 --json | grep -o '"snapshots":2'
        snapshot delete --all"#;

    let (home, printed) = run(&sandbox, script).await?;

    let change = r#"{"path":"file","change":"modified","old_size_bytes":4,"new_size_bytes":4}"#;
    let listing = ["1", ".", "file", r"odd\xFF\u{1b}[2J"];
    let rest = [change, "one", r#""whole":true"#, r#""snapshots":2"#, "Deleted 2 snapshots."];
    assert_eq!(Vec::from_iter(printed.lines()), [&listing[..], &rest].concat());
    check_same(&describe(sandbox.folder())?, &home.path().join("out"))
}

#[tokio::test]
async fn a_command_that_fails_says_what_to_do() -> Result<()> {
    let sandbox = Sandbox::shared().await?;
    sandbox.write("file", "text")?;
    sandbox.save().await?;
    let cases = [
        ("snapshot restore $SANDBOX", "--overwrite"),
        ("snapshot save missing", "cannot open missing"),
        ("snapshot save $SANDBOX --parent none", "restore it first"),
        ("snapshot save $SANDBOX --exclude '[z-a]'", "excludes"),
        ("tar -czC $SANDBOX . | snapshot import -", "compress"),
        ("snapshot cat missing", "nothing at this path"),
    ];
    for (command, expected) in cases {
        let (_, printed) = run(&sandbox, &format!("if {command} 2>&1; then exit 1; fi")).await?;
        assert!(printed.contains(expected), "{command}: {printed}");
    }
    assert_eq!(sandbox.snapshot_ids().await?.len(), 1);
    Ok(())
}

/// `refused` runs a command that must fail, and prints why.
const REFUSED: &str = r#"refused() { if snapshot "$@" 2>&1; then echo "not refused: $*" >&2; exit 1; fi; }"#;

#[tokio::test]
async fn a_save_takes_its_parent_from_the_folder_so_a_stale_folder_is_refused() -> Result<()> {
    let sandbox = Sandbox::shared().await?;
    let script = r#"
        mkdir one; echo 1 > one/file
        snapshot save one > first
        snapshot restore stale > /dev/null
        echo 2 > one/file; snapshot save one > /dev/null
        mv one moved; echo 3 > moved/file; snapshot save moved > /dev/null
        refused save stale
        test "$(snapshot cat file)" = 3

        snapshot restore stale --overwrite --path file > /dev/null
        refused save stale > /dev/null
        snapshot restore stale --overwrite > /dev/null
        refused restore stale > /dev/null
        refused restore stale --overwrite --snapshot 00000000-0000-4000-8000-000000000000 > /dev/null
        echo 4 > stale/file; snapshot save stale > /dev/null

        refused save moved > /dev/null
        snapshot save moved --parent latest > /dev/null
        snapshot save moved > /dev/null
        refused save moved --parent "$(cat first)" > /dev/null
        test "$(ls -A moved)" = file"#;

    let (home, refusal) = run(&sandbox, &format!("{REFUSED}\n{script}")).await?;

    let first = std::fs::read_to_string(home.path().join("first"))?;
    assert!(refusal.contains(&format!("stale was last restored from or saved as {}", first.trim())), "{refusal}");
    assert!(refusal.contains("restore it first") && refusal.contains("--parent latest"), "{refusal}");
    assert_eq!(sandbox.snapshot_ids().await?.len(), 6);
    check_same(&describe(&home.path().join("moved"))?, sandbox.restore(Which::Latest).await?.path())
}

#[tokio::test]
async fn a_folder_that_is_not_known_to_be_a_snapshot_replaces_none() -> Result<()> {
    let sandbox = Sandbox::shared().await?;
    sandbox.shell("echo 1 > one; echo 2 > two").await?;
    sandbox.save().await?;
    let cases = [
        ("mkdir box", ""),
        ("snapshot restore other; cp -a other box", ""),
        ("snapshot restore box; cp -a box copy; mv box away; mv copy box", ""),
        ("snapshot restore box --path one", ""),
        ("snapshot restore box; rm box/*; snapshot restore box --path one", ""),
        ("snapshot restore box; for record in state/custody/folders/*/*; do echo '{' > $record; done", ""),
        ("touch state; snapshot restore box", "give its next save --parent"),
        ("XDG_STATE_HOME=$PWD/box/state; snapshot restore box; test ! -e box/state", "inside the folder"),
    ];
    for (steps, noted) in cases {
        let (_, printed) = run(&sandbox, &format!("{REFUSED}\n{{ {steps}; }} 2>&1\nrefused save box")).await?;
        assert!(printed.contains("no record of which snapshot box came from"), "{steps}: {printed}");
        assert!(printed.contains(noted) && printed.contains("--parent latest"), "{steps}: {printed}");
    }
    assert_eq!(sandbox.snapshot_ids().await?.len(), 1);

    let (_, printed) = run(&sandbox, "tar -cC $SANDBOX . | snapshot import - 2>&1").await?;
    assert!(printed.contains("the latest in place of"), "{printed}");
    Ok(())
}
