//! What the child may cost and do, and what the parent believes of it.

use std::{io, path::Path, process::Stdio, time::Duration};

use custody_extract::{Caps, Failure, extract};
use futures::{StreamExt, stream};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::Command,
};

use crate::*;

fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, CHILD]);
    command
}

async fn stand_in(script: &str) -> Result<Extracted, Failure> {
    judge(shell(&format!("echo ready; {script}")), CAPS, "a.txt", "", b"text").await
}

fn piece(bytes: &str) -> io::Result<Vec<u8>> {
    Ok(bytes.into())
}

#[tokio::test]
async fn a_child_that_hangs_times_out_whether_or_not_it_reads() {
    let caps = Caps { time: Duration::from_millis(100), ..CAPS };
    for (script, bytes) in [("exec sleep 600", 1), ("exec sleep 600", 1 << 20), ("exec sleep 600 <&- >&- 2>&-", 1)] {
        let outcome = judge(shell(script), caps, "a.txt", "", &vec![b'a'; bytes]).await;
        assert_eq!(outcome, Err(Failure::TimedOut));
    }
}

#[tokio::test]
async fn waiting_for_the_file_does_not_count_as_time() {
    let caps = Caps { time: Duration::from_millis(20), ..CAPS };
    let stalled = stream::iter([piece("the first half")]).chain(stream::pending());
    let call = extract(Command::new(CHILD), caps, "a.txt", "", stalled);
    assert!(tokio::time::timeout(10 * caps.time, call).await.is_err(), "it still waits");
}

#[tokio::test]
async fn a_file_that_fails_does_not_harm_the_one_beside_it() {
    let start =
        |name, file: Vec<u8>| tokio::spawn(extract(Command::new(CHILD), CAPS, name, "", stream::iter([Ok(file)])));
    let bomb = start("a.docx", custody_extract::samples::docx_bomb(2 * CAPS.text_bytes));
    let note = start("a.txt", "text".into());
    assert_eq!(bomb.await.unwrap().unwrap(), Err(Failure::TooLarge));
    assert_eq!(note.await.unwrap().unwrap().unwrap().text, "text");
}

#[tokio::test]
async fn a_child_that_dies_has_crashed() {
    for script in ["exit 101", "ulimit -c 0; kill -ABRT $$", "ulimit -c 0; kill -SEGV $$", "kill -KILL $$"] {
        assert_eq!(stand_in(script).await, Err(Failure::Crashed), "{script}");
    }
}

#[tokio::test]
async fn running_out_of_memory_is_too_large() {
    let caps = Caps { memory_bytes: 16 << 20, text_bytes: 64 << 20, ..CAPS };
    assert_eq!(read_within(caps, "a.txt", "fits").await.unwrap().text, "fits");
    // While the file is read, while it is decoded, and in the parser that is written in C.
    for (name, file) in
        [("a.txt", "a".repeat(32 << 20)), ("a.txt", "a".repeat(10 << 20)), ("a.py", "a\n".repeat(400_000))]
    {
        assert_eq!(read_within(caps, name, file).await.err(), Some(Failure::TooLarge), "{name}");
    }
}

#[tokio::test]
async fn a_file_is_not_judged_if_the_child_or_the_data_fails() {
    for child in [Command::new("/no/such/program"), shell("echo usage; exit 2"), shell("echo ready; kill -TERM $$")] {
        assert!(extract(child, CAPS, "a.txt", "", stream::iter([piece("text")])).await.is_err());
    }
    let broken = stream::iter([piece("the first half"), Err(io::ErrorKind::ConnectionReset.into())]);
    let error = extract(Command::new(CHILD), CAPS, "a.txt", "", broken).await.unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
}

#[tokio::test]
async fn an_answer_that_breaks_a_promise_is_not_believed() {
    let section = |start: usize, end: usize, page: u32, heading: &str| {
        format!(r#"{{"range":{{"start":{start},"end":{end}}},"page":{page},"heading":"{heading}"}}"#)
    };
    let answer = |sections: &[String]| {
        let rest = r#""has_escapes":false,"unread":{"picture_pages":0,"characters":0,"parts":0,"formulas":0}"#;
        format!(r#"printf '%s\n%s' '{{"Ok":{{"sections":[{}],{rest}}}}}' 'é b'"#, sections.join(","))
    };
    let honest = answer(&[section(0, 2, 1, "A"), section(3, 4, 2, "")]);
    assert_eq!(outline(&stand_in(&honest).await.unwrap()), [("A", "é"), ("", "b")]);

    for lie in [
        answer(&[]),
        answer(&[section(0, 5, 1, "past the end")]),
        answer(&[section(0, 1, 1, "inside a character"), section(1, 4, 1, "")]),
        answer(&[section(0, 4, 1, "overlapping"), section(3, 4, 1, "")]),
        answer(&[section(3, 4, 1, "out of order"), section(0, 2, 1, "")]),
        answer(&[section(0, 2, 1, "leaves text out")]),
        answer(&[section(0, 4, 0, "page zero")]),
        answer(&[section(0, 4, 1, r"two\nlines")]),
        answer(&[section(0, 4, 1, &"x".repeat(201))]),
        format!(r"{honest}; printf '\377'"),
        format!("{honest}; exit 1"),
        "echo nonsense".to_owned(),
        "exec yes".to_owned(),
    ] {
        assert_eq!(stand_in(&lie).await, Err(Failure::Crashed), "{lie}");
    }
    let too_long = judge(shell(&format!("echo ready; {honest}")), Caps { text_bytes: 3, ..CAPS }, "a", "", b"a").await;
    assert_eq!(too_long, Err(Failure::Crashed));
}

#[tokio::test]
async fn the_child_has_no_environment_and_may_fill_stderr() {
    let mut child = shell(r#"[ -z "$SECRET$CARGO" ] && head -c 1000000 /dev/zero >&2 && exec "$0""#);
    child.env("SECRET", "hunter2");
    assert_eq!(judge(child, CAPS, "a.txt", "", b"text").await.unwrap().text, "text");
}

#[tokio::test]
async fn the_child_is_confined_before_it_reads_the_file() -> io::Result<()> {
    let mut child = Command::new(CHILD).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let request = r#"{"format":"Plain","cpu_seconds":70,"memory_bytes":50000000,"text_bytes":9}"#;
    child.stdin.as_mut().unwrap().write_all(format!("{request}\n").as_bytes()).await?;
    child.stdout.as_mut().unwrap().read_exact(&mut [0; 6]).await?;

    let limits = tokio::fs::File::open(format!("/proc/{}/limits", child.id().unwrap())).await?;
    let mut lines = BufReader::new(limits).lines();
    let mut found = Vec::new();
    while let Some(line) = lines.next_line().await? {
        found.push(line.split_whitespace().collect::<Vec<_>>().join(" "));
    }
    for limit in
        ["core file size 0 0", "data size 50000000 50000000", "cpu time 70 70", "open files 0 0", "processes 0 0"]
    {
        assert!(found.iter().any(|line| line.starts_with(&format!("Max {limit} "))), "{limit}: {found:?}");
    }
    Ok(())
}

#[tokio::test]
async fn dropping_the_call_kills_the_child() {
    let folder = tempfile::tempdir().unwrap();
    let note = folder.path().join("pid");
    let child = shell(&format!("echo $$ > {}; exec sleep 600", note.display()));
    let pid = || std::fs::read_to_string(&note).ok().and_then(|pid| pid.strip_suffix('\n').map(str::to_owned));
    tokio::select! {
        _ = extract(child, CAPS, "a.txt", "", stream::iter([piece("text")]).chain(stream::pending())) => panic!("it hangs"),
        () = until(|| pid().is_some()) => {}
    }
    until(|| !Path::new("/proc").join(pid().unwrap()).join("exe").exists()).await;
}

async fn until(condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.expect("the condition comes true");
}
