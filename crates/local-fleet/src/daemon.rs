//! One detached process, with its pid file and its log.
//!
//! A pid file also holds the moment when its process began. After a reboot, or once the pid is
//! reused, the two no longer agree, and the file means "not running".

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use nix::{
    errno::Errno,
    sys::signal::{self, Signal},
    unistd::Pid,
};
use tokio::time::{sleep, timeout};

use crate::{Process, files, layout::Layout};

pub(crate) const POLL: Duration = Duration::from_millis(25);
const START_LIMIT: Duration = Duration::from_secs(120);
const STOP_LIMIT: Duration = Duration::from_secs(60);

/// A command that inherits neither the caller's environment nor its input.
pub(crate) fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().stdin(Stdio::null()).current_dir("/");
    command
}

/// Runs a command to its end, and fails with what it said on stderr.
pub(crate) async fn run(command: Command) -> Result<Output> {
    let program = PathBuf::from(command.get_program());
    let output = tokio::process::Command::from(command).kill_on_drop(true).output().await;
    let output = output.with_context(|| format!("cannot run {}", program.display()))?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{} failed ({}):\n{}", program.display(), output.status, said.trim_end());
    Ok(output)
}

pub(crate) struct Daemon {
    pub process: Process,
    pid_file: PathBuf,
    log: PathBuf,
    /// The offset in the log at which the output of the last `spawn` begins.
    log_start: u64,
}

impl Daemon {
    pub fn new(layout: &Layout, process: Process) -> Self {
        Self { process, pid_file: layout.pid(process), log: layout.log(process), log_start: 0 }
    }

    pub fn spawn(&mut self, mut command: Command) -> Result<()> {
        let log = File::options().create(true).append(true).open(&self.log);
        let log = log.with_context(|| format!("cannot write {}", self.log.display()))?;
        self.log_start = log.metadata()?.len();
        let spawned = command.process_group(0).stdout(log.try_clone()?).stderr(log).spawn();
        let mut child = spawned.with_context(|| format!("cannot run {}", command.get_program().display()))?;

        let recorded =
            files::write(&self.pid_file, &format!("{}\n{}\n", child.id(), birth(child.id()).unwrap_or_default()));
        if recorded.is_err() {
            // Without a pid file, nothing could find the process again to stop it.
            child.kill()?;
        }
        // Reap the child, so that it does not stay a zombie. This takes a thread, since the caller's runtime may end
        // first.
        std::thread::spawn(move || child.wait());
        recorded
    }

    fn recorded(&self) -> Option<(u32, String)> {
        let text = fs::read_to_string(&self.pid_file).ok()?;
        let (pid, birth) = text.split_once('\n')?;
        Some((pid.parse().ok()?, birth.trim_end().into()))
    }

    /// The pid of the latest run, whether or not that has ended.
    pub fn last_pid(&self) -> Option<u32> {
        self.recorded().map(|(pid, _)| pid)
    }

    pub fn pid(&self) -> Option<u32> {
        let (pid, recorded) = self.recorded()?;
        (birth(pid)? == recorded).then_some(pid)
    }

    pub fn is_running(&self) -> bool {
        self.pid().is_some()
    }

    /// Repeats `probe` until it passes, and fails as soon as the process ends.
    pub async fn wait_until_ready<F: Future<Output = Result<()>>>(&self, probe: impl Fn() -> F) -> Result<()> {
        let began = Instant::now();
        loop {
            let answer = tokio::select! {
                answer = timeout(Duration::from_secs(5), probe()) => answer.context("it does not answer").flatten(),
                () = self.ended() => bail!("{} has exited. {}", self.process, self.end_of_log()),
            };
            match answer {
                Ok(()) => return Ok(()),
                // Probe less often as time passes. Each probe costs a TLS handshake, which slows the process that is
                // starting.
                Err(_) if began.elapsed() < START_LIMIT => {
                    sleep((began.elapsed() / 4).clamp(POLL * 2, POLL * 10)).await
                }
                Err(error) => {
                    bail!("{} is not ready after {START_LIMIT:?}: {error:#}. {}", self.process, self.end_of_log())
                }
            }
        }
    }

    /// Asks the process to end, without waiting.
    pub fn terminate(&self) -> Result<()> {
        // On SIGTERM PostgreSQL waits for its clients to leave. SIGINT is its prompt, clean shutdown.
        self.signal(if self.process == Process::Postgres { Signal::SIGINT } else { Signal::SIGTERM })
    }

    /// Waits for the process to end, and kills it if its shutdown takes too long.
    pub async fn wait_until_stopped(&self) -> Result<()> {
        match timeout(STOP_LIMIT, self.ended()).await {
            Ok(()) => Ok(()),
            Err(_) => self.kill().await,
        }
    }

    pub async fn kill(&self) -> Result<()> {
        self.signal(Signal::SIGKILL)?;
        timeout(STOP_LIMIT, self.ended()).await.with_context(|| format!("{} outlives SIGKILL", self.process))
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        let Some(pid) = self.pid() else { return Ok(()) };
        match signal::kill(Pid::from_raw(pid.try_into()?), signal) {
            Ok(()) | Err(Errno::ESRCH) => Ok(()),
            Err(error) => Err(error).with_context(|| format!("cannot signal {} (pid {pid})", self.process)),
        }
    }

    async fn ended(&self) {
        while self.is_running() {
            sleep(POLL).await;
        }
    }

    fn end_of_log(&self) -> String {
        let read = || -> io::Result<Vec<u8>> {
            let mut file = File::open(&self.log)?;
            let mut bytes = Vec::new();
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(8192).max(self.log_start)))?;
            file.read_to_end(&mut bytes)?;
            Ok(bytes)
        };
        let bytes = read().unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.lines().collect();
        format!("The end of {}:\n{}", self.log.display(), lines[lines.len().saturating_sub(15)..].join("\n"))
    }
}

/// Returns when the process began, which tells it from any other that had its pid. Returns `None` if it has ended.
#[cfg(target_os = "linux")]
fn birth(pid: u32) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    // Split after the last bracket, since the process's name comes first, in brackets, and can hold any character.
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let state = *fields.first()?;
    let threads = *fields.get(17)?;
    let start_time = fields.get(19)?;
    // A process shows as a zombie once its first thread ends, but holds its port until its last does.
    let ended = matches!(state, "Z" | "X") && matches!(threads, "0" | "1");
    (!ended).then(|| format!("{}/{start_time}", boot.trim()))
}

#[cfg(not(target_os = "linux"))]
fn birth(pid: u32) -> Option<String> {
    let mut ps = command(Path::new("/bin/ps"));
    let output = ps.env("TZ", "UTC").args(["-o", "stat=", "-o", "lstart=", "-p", &pid.to_string()]).output().ok()?;
    let line = String::from_utf8(output.stdout).ok()?;
    let (state, start_time) = line.trim().split_once(' ')?;
    (!state.starts_with('Z')).then(|| start_time.trim().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn daemon(folder: &Path) -> Result<Daemon> {
        let layout = Layout::new(folder)?;
        layout.create()?;
        Ok(Daemon::new(&layout, Process::Valkey))
    }

    #[tokio::test]
    async fn a_reused_pid_is_not_running_and_gets_no_signal() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let daemon = daemon(folder.path())?;
        let mut bystander = Command::new("cat").stdin(Stdio::piped()).spawn()?;
        files::write(&daemon.pid_file, &format!("{}\nan earlier boot\n", bystander.id()))?;

        assert_eq!(daemon.pid(), None);
        daemon.kill().await?;

        assert!(bystander.wait()?.success());
        Ok(())
    }

    #[tokio::test]
    async fn a_zombie_is_not_running() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let daemon = daemon(folder.path())?;
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn()?;
        files::write(&daemon.pid_file, &format!("{}\n{}\n", child.id(), birth(child.id()).context("it has ended")?))?;
        assert_eq!(daemon.pid(), Some(child.id()));

        daemon.kill().await?;

        assert_eq!(daemon.pid(), None);
        assert!(!child.wait()?.success());
        Ok(())
    }
}
