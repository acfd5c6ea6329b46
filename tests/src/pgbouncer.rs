//! PgBouncer in transaction mode, in front of a fleet's PostgreSQL.

use std::{fs, process::Stdio};

use anyhow::{Result, ensure};
use custody_local_fleet::cache_dir;
use tempfile::TempDir;
use tokio::{
    net::{TcpListener, TcpStream},
    process::{Child, Command},
};

use crate::{
    Fleet, Process, eventually,
    postgres::{as_postgres_user, postgres_folder},
};

pub struct PgBouncer {
    pub port: u16,
    _process: Child,
    _folder: TempDir,
}

impl PgBouncer {
    /// Starts PgBouncer, which logs `roles` in to PostgreSQL with `password`. Its own clients log in with that password
    /// too or, if `by_certificate` is set, with a certificate.
    pub async fn start(fleet: &Fleet, roles: &[String], password: &str, by_certificate: bool) -> Result<Self> {
        let mut install = Command::new("../scripts/debian-install.sh");
        let installed = install.arg(cache_dir()?).arg("pgbouncer").stderr(Stdio::inherit()).output().await?;
        ensure!(installed.status.success(), "cannot install PgBouncer");
        let prefix = String::from_utf8(installed.stdout)?.trim_end().to_owned();

        let folder = postgres_folder()?;
        let port = TcpListener::bind("127.0.0.1:0").await?.local_addr()?.port();
        let upstream = fleet.port(Process::Postgres)?;
        let (login, clients) = if by_certificate { ("cert", "verify-full") } else { ("scram-sha-256", "require") };
        // The pool is small and is used in rotation, so that a client seldom gets the same server connection twice.
        let settings = format!(
            "[databases]
custody = host=localhost port={upstream}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
pool_mode = transaction
default_pool_size = 4
min_pool_size = 4
server_round_robin = 1
auth_type = {login}
auth_file = users
client_tls_sslmode = {clients}
client_tls_ca_file = ca.crt
client_tls_cert_file = postgres-server.crt
client_tls_key_file = postgres-server.key
server_tls_sslmode = verify-full
server_tls_ca_file = ca.crt
"
        );
        fs::write(folder.path().join("pgbouncer.ini"), settings)?;
        let users: String = roles.iter().map(|role| format!("\"{role}\" \"{password}\"\n")).collect();
        fs::write(folder.path().join("users"), users)?;
        for name in ["ca.crt", "postgres-server.crt", "postgres-server.key"] {
            fs::write(folder.path().join(name), fs::read(fleet.dir().join("tls").join(name))?)?;
        }

        let mut command = as_postgres_user(format!("{prefix}/usr/sbin/pgbouncer"))?;
        command.args(["--quiet", "pgbouncer.ini"]).current_dir(folder.path()).kill_on_drop(true);
        command.env("LD_LIBRARY_PATH", format!("{prefix}/usr/lib/{}-linux-gnu", std::env::consts::ARCH));
        let mut process = command.spawn()?;
        eventually("PgBouncer listens", async || {
            ensure!(process.try_wait()?.is_none(), "PgBouncer ended");
            Ok(TcpStream::connect(("127.0.0.1", port)).await.ok())
        })
        .await?;
        Ok(Self { port, _process: process, _folder: folder })
    }
}
