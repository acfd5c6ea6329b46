use custody_tests::{tree::*, *};
use tempfile::TempDir;

/// Runs a script in an empty folder, where `snapshot` is the command for this sandbox and `$SANDBOX` is its folder.
async fn run(sandbox: &Sandbox, script: &str) -> Result<(TempDir, String)> {
    let (fleet, home) = (Fleet::shared().await?, TempDir::new()?);
    let (program, dir, tenant, chat) = (program(), fleet.dir(), &sandbox.tenant.name, &sandbox.chat);
    let start = format!(
        "SANDBOX={:?}; snapshot() {{ {program:?} --dir {dir:?} --tenant {tenant} --as owner snapshot \"$@\" --chat {chat}; }}",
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
