//! PostgreSQL: one database, with a schema and two roles for each service.

use std::{
    fs::{self, File},
    os::{
        fd::AsRawFd,
        unix::{fs::fchown, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use nix::unistd::{User, geteuid};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{
    Process,
    authority::{Identity, POSTGRES_SERVER, SUPERUSER},
    daemon::{self, Daemon},
    files,
    layout::Layout,
    record::Record,
};

/// Creates the roles and schemas that the services expect. A real deployment runs the same file.
const BOOTSTRAP_SQL: &str = include_str!("../../../migrations/bootstrap.sql");
const DATABASE: &str = "custody";
const SETTINGS: &str = include_str!("postgresql.conf");
const LOGINS: &str = "hostssl all all 127.0.0.1/32 cert\n";

/// Returns the URL that a service connects to. It names no certificate, since the service has one in its `[tls]`
/// settings.
pub(crate) fn url(record: &Record, role: &str) -> String {
    format!("postgres://{}@{}/{DATABASE}", encode(role), record.address(Process::Postgres))
}

/// Returns a URL that also names the role's certificate, for psql and other clients.
pub(crate) fn url_with_identity(layout: &Layout, record: &Record, role: &str) -> String {
    let Identity { certificate, key, ca } = Identity::of_role(layout, role);
    let [certificate, key, ca] = [certificate, key, ca].map(|path| encode(&path.to_string_lossy()));
    format!("{}?sslmode=verify-full&sslrootcert={ca}&sslcert={certificate}&sslkey={key}", url(record, role))
}

fn encode(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    utf8_percent_encode(text, ESCAPED).to_string()
}

pub(crate) async fn spawn(layout: &Layout, record: &Record, daemon: &mut Daemon) -> Result<()> {
    let path = layout.postgres_data();
    if !path.exists() {
        initialize(record, &path).await?;
    }
    let data = DataFolder::open(&path)?;
    let Identity { certificate, key, ca } = Identity::named(layout, POSTGRES_SERVER);
    for (name, source) in [("server.crt", certificate), ("server.key", key), ("ca.crt", ca)] {
        data.write(name, &files::read(&source)?)?;
    }
    data.write("postgresql.conf", &format!("{SETTINGS}\nport = {}\n", record.address(Process::Postgres).port()))?;
    data.write("pg_hba.conf", LOGINS)?;

    // Remove the lock file of a server that we know has ended. PostgreSQL would think that it still runs if its pid is
    // now a zombie's or another program's.
    let lock = path.join("postmaster.pid");
    let holder = files::read_if_present(&lock)?.and_then(|text| text.lines().next()?.parse::<u32>().ok());
    if holder.is_some() && holder == daemon.last_pid() {
        fs::remove_file(lock)?;
    }
    daemon.spawn(data.command(record, "postgres"))
}

/// Runs initdb in a temporary folder, and renames that to `path` only when it is complete.
async fn initialize(record: &Record, path: &Path) -> Result<()> {
    let partial = path.with_extension("partial");
    if partial.exists() {
        fs::remove_dir_all(&partial)?;
    }
    files::create_private_folder(&partial)?;
    let data = DataFolder::open(&partial)?;
    let mut initdb = data.command(record, "initdb");
    initdb.args(["--username", SUPERUSER, "--auth=reject", "--encoding=UTF8", "--no-instructions"]);
    // The built-in locale sorts alike on every system, and needs nothing installed.
    initdb.args(["--locale=C", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"]);
    daemon::run(initdb).await.context(match data.user {
        Some(_) => "cannot create the database as the user nobody, who must be able to read the cache (CUSTODY_CACHE)",
        None => "cannot create the database",
    })?;
    Ok(fs::rename(partial, path)?)
}

pub(crate) async fn probe(layout: &Layout, record: &Record) -> Result<()> {
    daemon::run(psql(layout, record, &["--command=SELECT"])).await.map(drop)
}

/// Runs the bootstrap SQL. That creates only what is missing, so a fleet gains the roles of a service that a later
/// release adds.
pub(crate) async fn create_roles(layout: &Layout, record: &Record) -> Result<()> {
    let script = layout.root().join("settings/bootstrap.sql");
    let create = format!(
        "SELECT 'CREATE DATABASE {DATABASE}' WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = '{DATABASE}')"
    );
    files::write(&script, &format!("{create} \\gexec\n\\connect {DATABASE}\n\n{BOOTSTRAP_SQL}"))?;
    let mut psql = psql(layout, record, &["--file"]);
    psql.arg(script);
    daemon::run(psql).await.map(drop).context("cannot create the services' roles and schemas")
}

/// Returns a psql command for the database `postgres`, which exists before Custody's own is created.
fn psql(layout: &Layout, record: &Record, arguments: &[&str]) -> Command {
    let url = format!("{}&dbname=postgres&gssencmode=disable", url_with_identity(layout, record, SUPERUSER));
    let mut psql = daemon::command(&record.tools.bin().join("psql"));
    psql.args(["--no-psqlrc", "--no-password", "--set=ON_ERROR_STOP=on", "--dbname", &url]).args(arguments);
    psql
}

/// PostgreSQL's data folder. PostgreSQL refuses to run as root, so root runs it as `nobody`. That user may be unable to
/// walk the path to the folder, so it enters by a file descriptor that root opened, and never names the path.
struct DataFolder {
    path: PathBuf,
    handle: File,
    user: Option<User>,
}

impl DataFolder {
    fn open(path: &Path) -> Result<Self> {
        let handle = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        let mut user = None;
        if geteuid().is_root() {
            let nobody = User::from_name("nobody")?.context("root needs the user nobody, to run PostgreSQL")?;
            let given = fchown(&handle, Some(nobody.uid.as_raw()), Some(nobody.gid.as_raw()));
            given.with_context(|| format!("cannot give {} to the user nobody", path.display()))?;
            user = Some(nobody);
        }
        Ok(Self { path: path.into(), handle, user })
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        files::write_for(self.user.as_ref(), &self.path.join(name), text)
    }

    /// Returns a command for one of PostgreSQL's programs. Spawn it before `self` is dropped, since it may use `self`'s
    /// descriptor.
    fn command(&self, record: &Record, program: &str) -> Command {
        let mut command = daemon::command(&record.tools.bin().join(program));
        match &self.user {
            Some(user) => {
                command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
                command.current_dir(format!("/proc/self/fd/{}", self.handle.as_raw_fd()));
                command.env("PGDATA", "/proc/self/cwd")
            }
            None => command.env("PGDATA", &self.path),
        };
        command.env("LC_ALL", "C");
        command
    }
}
