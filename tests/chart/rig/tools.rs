//! The programs that these tests run, pinned and installed from conda-forge.

use std::{
    ffi::OsStr,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result, bail, ensure};
use tokio::{
    process::{Child, Command},
    sync::OnceCell,
};

const PINS: [&str; 5] =
    ["kubernetes-helm=4.2", "kubernetes-server=1.34", "etcd=3.4", "prometheus=2.34", "bubblewrap=0.11"];

/// A path in the repository.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

pub async fn installed(program: &str) -> Result<PathBuf> {
    static PREFIX: OnceCell<String> = OnceCell::const_new();
    let install = async || run(Command::new(source("scripts/conda-install.sh")).arg("kubernetes").args(PINS)).await;
    Ok(Path::new(PREFIX.get_or_try_init(install).await?.trim_end()).join("bin").join(program))
}

/// It inherits no variable, so it knows of no proxy and no cluster.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// Returns the command's stdout, or fails with all that it said.
pub async fn run(command: &mut Command) -> Result<String> {
    let program = command.as_std().get_program().to_owned();
    let output = command.output().await.with_context(|| format!("cannot run {}", program.display()))?;
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{} failed ({}):\n{out}{err}", program.display(), output.status);
    Ok(out.into_owned())
}

/// `line` has the arguments, none of which holds a space.
pub async fn openssl(folder: &Path, line: &str) -> Result<String> {
    let program = custody_local_fleet::Tools::install().await?.bin().join("openssl");
    run(command(program).args(line.split_whitespace()).current_dir(folder)).await
}

/// A server that ends when this is dropped, or when the test's process dies.
pub struct Server {
    child: Child,
    log: PathBuf,
}

impl Server {
    /// It runs in `folder`. `line` is as for [`openssl`], with the program's name first.
    pub async fn start(folder: &Path, line: &str) -> Result<Self> {
        let mut words = line.split_whitespace();
        let program = words.next().context("no program")?;
        let log = folder.join(format!("{program}.log"));
        let file = File::create(&log)?;
        let mut bwrap = command(installed("bwrap").await?);
        bwrap.args(["--die-with-parent", "--dev-bind", "/", "/"]).arg(installed(program).await?).args(words);
        Ok(Self { child: bwrap.current_dir(folder).stdout(file.try_clone()?).stderr(file).spawn()?, log })
    }

    pub fn check(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("{} ends with {status}:\n{}", self.log.display(), end_of(&self.log)),
            None => Ok(()),
        }
    }
}

pub fn end_of(log: &Path) -> String {
    let text = fs::read_to_string(log).unwrap_or_default();
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(100)..].join("\n")
}
