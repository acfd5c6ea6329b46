//! Valkey: TLS only, with one user, who logs in by certificate. It keeps nothing on disk.

use std::{fs::File, process::Command};

use anyhow::{Result, ensure};

use crate::{
    Process, Service,
    authority::{Identity, VALKEY_SERVER},
    daemon::{self, Daemon},
    files,
    layout::Layout,
    record::Record,
};

pub(crate) fn spawn(layout: &Layout, record: &Record, daemon: &mut Daemon) -> Result<()> {
    let port = record.address(Process::Valkey).port();
    let user = Service::Journal.role();
    // The paths are relative, so the name of the fleet's folder needs no quoting.
    let settings = format!(
        "bind 127.0.0.1
port 0
tls-port {port}
tls-cert-file {VALKEY_SERVER}.crt
tls-key-file {VALKEY_SERVER}.key
tls-ca-cert-file ca.crt
tls-auth-clients yes
tls-auth-clients-user CN
save \"\"
appendonly no
user default off
user {user} on ~custody:* &custody:* +@read +@write +@pubsub +@transaction +@connection -@dangerous +config|get
"
    );
    files::write(&layout.valkey_settings(), &settings)?;
    let mut server = daemon::command(&record.tools.bin().join("valkey-server"));
    // The settings go in through stdin, because the fleet's folder can have any name. Valkey reads the path of a
    // settings file as a pattern, and when nothing matches, it listens on every interface.
    server.arg("-").stdin(File::open(layout.valkey_settings())?).current_dir(layout.tls());
    daemon.spawn(server)
}

pub(crate) fn cli(layout: &Layout, record: &Record) -> Command {
    let Identity { certificate, key, ca } = Identity::of_role(layout, &Service::Journal.role());
    let mut cli = daemon::command(&record.tools.bin().join("valkey-cli"));
    cli.args(["-h", "127.0.0.1", "-p", &record.address(Process::Valkey).port().to_string(), "--tls"]);
    cli.arg("--cert").arg(certificate).arg("--key").arg(key).arg("--cacert").arg(ca);
    cli
}

pub(crate) async fn probe(layout: &Layout, record: &Record) -> Result<()> {
    let mut ping = cli(layout, record);
    ping.arg("PING");
    let output = daemon::run(ping).await?;
    let answer = String::from_utf8_lossy(&output.stdout);
    ensure!(answer.trim() == "PONG", "it answers PING with {}", answer.trim());
    Ok(())
}
