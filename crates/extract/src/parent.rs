//! Runs the child on one file, and judges how it ended.

use std::{
    io,
    os::unix::process::ExitStatusExt,
    pin::pin,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use futures::{Stream, StreamExt};
use nix::sys::signal::Signal;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{Child, ChildStderr, ChildStdin, Command},
    time::{sleep, timeout},
};

use crate::{
    Caps, Extracted, Failure,
    formats::{self, Format},
    wire::{self, Request},
};

/// The messages with which Rust's allocator and tree-sitter's report that memory ran out. Both then abort, so only the
/// message tells that from a stack overflow.
const OUT_OF_MEMORY: [&[u8]; 2] = [b"memory allocation of ", b"tree-sitter failed to "];

/// Added to the child's CPU limit, so that the parent's timeout comes first. That limit is only for ending a child
/// whose parent has died.
const SPARE_CPU_SECONDS: u64 = 10;

struct Ending {
    status: ExitStatus,
    output: Vec<u8>,
    out_of_memory: bool,
}

/// Extracts one file's text in `child`, a command that must run `child_main`. Its environment is cleared, so only its
/// arguments can select that. Dropping the future kills it.
///
/// An outer `Err` says nothing about the file, so the caller should retry later: the child could not start or was told
/// to terminate, or `data` failed.
pub async fn extract(
    mut child: Command,
    caps: Caps,
    name: &str,
    media_type: &str,
    data: impl Stream<Item = io::Result<Vec<u8>>>,
) -> io::Result<Result<Extracted, Failure>> {
    let request = wire::line(&Request {
        format: Format::of(name, media_type),
        charset: formats::charset(media_type).map(Into::into),
        cpu_seconds: caps.time.as_secs().saturating_add(SPARE_CPU_SECONDS),
        memory_bytes: caps.memory_bytes,
        text_bytes: caps.text_bytes,
    })?;
    child.env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = child.spawn()?;
    let stdin = child.stdin.take().expect("stdin is piped");
    let input = futures::stream::iter([Ok(request)]).chain(data);

    let ending = tokio::select! {
        overdue = feed_until_overdue(stdin, input, caps.time) => return overdue.map(|()| Err(Failure::TimedOut)),
        ending = watch(&mut child, wire::max_output_bytes(caps.text_bytes)) => ending?,
    };
    let Some(Ending { status, output, out_of_memory }) = ending else { return Ok(Err(Failure::Crashed)) };

    let told_to_end = [Signal::SIGTERM, Signal::SIGINT].iter().any(|signal| status.signal() == Some(*signal as i32));
    if told_to_end || !output.starts_with(wire::READY) {
        Err(io::Error::other(format!("the parser's process ended without judging the file ({status})")))
    } else if status.success() {
        Ok(tokio::task::spawn_blocking(move || wire::read_answer(output, caps.text_bytes)).await?)
    } else {
        Ok(Err(if out_of_memory { Failure::TooLarge } else { Failure::Crashed }))
    }
}

/// Writes the input to the child, and returns only when the child has timed out: it has had `time` to answer, or has
/// left one piece of input unread for that long.
async fn feed_until_overdue(
    mut stdin: ChildStdin,
    input: impl Stream<Item = io::Result<Vec<u8>>>,
    time: Duration,
) -> io::Result<()> {
    let mut input = pin!(input);
    while let Some(piece) = input.next().await {
        match timeout(time, stdin.write_all(&piece?)).await {
            Ok(Ok(())) => {}
            // The child has answered early, or died.
            Ok(Err(error)) if error.kind() == io::ErrorKind::BrokenPipe => break,
            Ok(Err(error)) => return Err(error),
            Err(_elapsed) => return Ok(()),
        }
    }
    drop(stdin);
    sleep(time).await;
    Ok(())
}

/// Collects the child's output and exit status. Returns `None` as soon as the child has written too much.
async fn watch(child: &mut Child, max_output_bytes: usize) -> io::Result<Option<Ending>> {
    let stdout = child.stdout.take().expect("stdout is piped");
    let stderr = child.stderr.take().expect("stderr is piped");
    let mut stdout = stdout.take((max_output_bytes as u64).saturating_add(1));
    let mut output = Vec::new();
    let mut complaints = pin!(futures::future::maybe_done(complains_of_memory(stderr)));
    {
        let mut reading = pin!(stdout.read_to_end(&mut output));
        tokio::select! {
            read = &mut reading => read?,
            () = &mut complaints => reading.await?,
        };
    }
    if output.len() > max_output_bytes {
        return Ok(None);
    }
    complaints.as_mut().await;
    let out_of_memory = complaints.take_output().transpose()? == Some(true);
    Ok(Some(Ending { status: child.wait().await?, output, out_of_memory }))
}

/// Returns whether stderr says that memory ran out. Nothing else of it is kept, because a parser's message can quote
/// the file.
async fn complains_of_memory(mut stderr: ChildStderr) -> io::Result<bool> {
    let mut opening = Vec::new();
    (&mut stderr).take(4096).read_to_end(&mut opening).await?;
    tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await?;
    Ok(OUT_OF_MEMORY.iter().any(|words| memchr::memmem::find(&opening, words).is_some()))
}
