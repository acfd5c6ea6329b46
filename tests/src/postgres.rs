//! PostgreSQL servers besides a fleet's own, and failovers.

use std::{
    fs,
    os::unix::fs::chown,
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result, ensure};
use custody_local_fleet::Tools;
use nix::{
    sys::signal::{Signal, kill},
    unistd::{Pid, User, geteuid},
};
use tempfile::TempDir;
use tokio::{
    net::TcpListener,
    process::{Child, Command},
};

use crate::{Fleet, Link, Process, eventually, fleet::copy_folder};

/// A command for the user that runs PostgreSQL, which is never root.
pub fn as_postgres_user(program: impl AsRef<Path>) -> Result<Command> {
    let mut command = Command::new(program.as_ref());
    command.current_dir("/").env("LC_ALL", "C").stdout(Stdio::null()).stderr(Stdio::null());
    if let Some(user) = postgres_user()? {
        command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
    }
    Ok(command)
}

fn postgres_user() -> Result<Option<User>> {
    geteuid().is_root().then(|| User::from_name("nobody")?.context("root needs the user nobody")).transpose()
}

/// Makes a temporary folder that belongs to the user who runs PostgreSQL.
pub fn postgres_folder() -> Result<TempDir> {
    let folder = TempDir::new()?;
    chown(&folder, postgres_user()?.map(|user| user.uid.as_raw()), None)?;
    Ok(folder)
}

/// A PostgreSQL server besides the fleet's own. It listens on loopback until it is dropped.
pub struct OtherPostgres {
    pub port: u16,
    process: Child,
    _folder: TempDir,
}

impl OtherPostgres {
    /// Starts a new cluster of an older release, with the fleet's certificates and logins. Its only role is `postgres`.
    pub async fn of_release(fleet: &Fleet, release: u32) -> Result<Self> {
        let mut install = Command::new("../scripts/conda-install.sh");
        install.args([format!("postgresql{release}"), format!("postgresql={release}")]).stderr(Stdio::inherit());
        let installed = install.output().await?;
        ensure!(installed.status.success(), "cannot install PostgreSQL {release}");
        let bin = Path::new(String::from_utf8(installed.stdout)?.trim_end()).join("bin");
        let folder = postgres_folder()?;
        let mut initdb = as_postgres_user(bin.join("initdb"))?;
        let made = initdb.args(["--username=postgres", "--no-sync"]).arg(folder.path().join("data")).status().await?;
        ensure!(made.success(), "initdb failed");
        for name in ["postgresql.conf", "pg_hba.conf", "server.crt", "server.key", "ca.crt"] {
            copy_folder(&fleet.database_folder().join(name), &folder.path().join("data").join(name)).await?;
        }
        Self::start(&bin, folder).await
    }

    /// Starts a standby from a copy of the fleet's database. The fleet's own server must be stopped.
    pub async fn standby_of(fleet: &Fleet) -> Result<Self> {
        let folder = postgres_folder()?;
        copy_folder(&fleet.database_folder(), &folder.path().join("data")).await?;
        fs::write(folder.path().join("data/standby.signal"), "")?;
        Self::start(&Tools::install().await?.bin(), folder).await
    }

    async fn start(bin: &Path, folder: TempDir) -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0").await?.local_addr()?.port();
        let mut server = as_postgres_user(bin.join("postgres"))?;
        let process = server.arg("-D").arg(folder.path().join("data")).args(["-p", &port.to_string()]).spawn()?;
        let mut server = Self { port, process, _folder: folder };
        eventually("PostgreSQL takes connections", async || {
            ensure!(server.process.try_wait()?.is_none(), "PostgreSQL ended");
            let mut ask = Command::new(bin.join("pg_isready"));
            Ok(ask.args(["-q", "-h", "127.0.0.1", "-p", &port.to_string()]).status().await?.success().then_some(()))
        })
        .await?;
        Ok(server)
    }
}

impl Drop for OtherPostgres {
    fn drop(&mut self) {
        // Unlike SIGKILL, SIGQUIT also ends the server's backends and frees its shared memory.
        _ = self.process.id().map(|pid| kill(Pid::from_raw(pid.cast_signed()), Signal::SIGQUIT));
    }
}

/// The two ordinary kinds of failover. In both, the fleet's own server plays the standby that is promoted, and has all
/// that the old primary had committed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failover {
    /// The old primary's host is gone, and its connections are never closed.
    Silent,
    /// The old primary comes back as a standby, and the database's host name leads to it for a while longer.
    Demoted,
}

impl Fleet {
    pub fn database_folder(&self) -> PathBuf {
        self.dir().join("postgres")
    }

    /// Fails PostgreSQL over. The services reach it through `link`, which leads to the new primary once this returns.
    /// Returns the old primary, if that is still running.
    pub async fn fail_over(&self, link: &Link, kind: Failover) -> Result<Option<OtherPostgres>> {
        if kind == Failover::Silent {
            link.silence();
        }
        self.stop(Process::Postgres).await?;
        let mut demoted = None;
        if kind == Failover::Demoted {
            let standby = demoted.insert(OtherPostgres::standby_of(self).await?);
            link.lead_to(standby.port);
            let enough = link.connections() + 40;
            eventually("the services reach the standby", async || Ok((link.connections() > enough).then_some(())))
                .await?;
        }
        fs::write(self.database_folder().join("standby.signal"), "")?;
        self.start(Process::Postgres).await?;
        ensure!(self.select("SELECT pg_promote()").await? == ["true"], "the standby was not promoted");
        link.lead_to(self.port(Process::Postgres)?);
        Ok(demoted)
    }
}
