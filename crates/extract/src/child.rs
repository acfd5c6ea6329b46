//! The parser's process.

use std::{
    fs::File,
    io::{self, BufRead, Read, Write},
    os::fd::AsFd,
    process::ExitCode,
};

use crate::{
    Failure, confine,
    prose::Limits,
    wire::{self, Request, Verdict},
};

/// The parser's process: reads the request on stdin, writes the answer on stdout.
///
/// Call it before starting any thread or writing to stdout. It confines the process for good.
pub fn child_main() -> ExitCode {
    // Silence panics, since a panic's message can quote the file.
    std::panic::set_hook(Box::new(|_| {}));
    if answer().is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn answer() -> io::Result<()> {
    let mut output = take_stdout()?;
    let mut input = io::stdin().lock();
    let mut line = String::new();
    input.read_line(&mut line)?;
    let request: Request = serde_json::from_str(&line)?;
    confine::process(&request)?;
    output.write_all(wire::READY)?;

    let limits = Limits::new(request.text_bytes);
    let verdict = read_file(input)?.and_then(|file| request.format.read(file, request.charset.as_deref(), limits));
    let line = wire::line::<Verdict>(&verdict)?;
    if line.len() > wire::max_verdict_bytes(request.text_bytes) {
        return output.write_all(&wire::line::<Verdict>(&Err(Failure::TooLarge))?);
    }
    output.write_all(&line)?;
    output.write_all(verdict.unwrap_or_default().text.as_bytes())
}

/// Returns the real stdout, and redirects its descriptor to `/dev/null` so that a library's prints cannot corrupt the
/// answer.
fn take_stdout() -> io::Result<File> {
    let output = io::stdout().as_fd().try_clone_to_owned()?;
    nix::unistd::dup2_stdout(File::options().write(true).open("/dev/null")?)?;
    Ok(output.into())
}

fn read_file(mut input: impl Read) -> io::Result<Result<Vec<u8>, Failure>> {
    let mut file = Vec::new();
    loop {
        // Spare capacity counts toward the memory cap, so the buffer grows by an eighth and does not double.
        let step = (file.len() / 8).max(64 << 10);
        if file.try_reserve_exact(step + 1).is_err() {
            return Ok(Err(Failure::TooLarge));
        }
        if input.by_ref().take(step as u64).read_to_end(&mut file)? < step {
            file.shrink_to_fit();
            return Ok(Ok(file));
        }
    }
}
