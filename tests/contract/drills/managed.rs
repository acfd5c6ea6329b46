//! Stores as hosting providers run them.

use std::fs;

use custody_tests::{library::*, memory::*, *};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::process::{Child, Command};

/// A new authority's certificate, and a server's certificate and key from it, as PEM.
fn certificates(names: &[&str]) -> Result<[String; 3]> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let mut server = CertificateParams::new(Vec::from_iter(names.iter().map(ToString::to_string)))?;
    server.distinguished_name.push(DnType::CommonName, "project:instance");
    Ok([authority.pem(), server.signed_by(&key, &authority)?.pem(), key.serialize_pem()])
}

/// Runs a service in place of the fleet's own, with these variables, until the result is dropped.
async fn run_with(fleet: &Fleet, service: Service, variables: &[(&str, &str)]) -> Result<Child> {
    fleet.stop(Process::Service(service, 0)).await?;
    let mut command = Command::new(program());
    command.args(["service", service.name(), "serve", "--settings"]).arg(fleet.settings_path(service, 0));
    command
        .current_dir(fleet.dir())
        .env_clear()
        .envs(variables.iter().copied())
        .stderr(fs::File::create(fleet.log_path(Process::Service(service, 0)))?);
    Ok(command.kill_on_drop(true).spawn()?)
}

async fn passes(fleet: &Fleet, check: &str) -> Result<()> {
    eventually(&format!("{check} passes"), async || {
        let report = fleet.doctor().await?;
        let is_reached = report.of(&format!("{} connection", check.split(' ').next().unwrap())).starts_with("ok");
        Ok((is_reached && report.of(check).starts_with("ok")).then_some(()))
    })
    .await
}

#[tokio::test]
async fn a_certificate_with_no_name_and_fsync_off_are_each_refused_until_a_setting_allows_them() -> Result<()> {
    let fleet = Fleet::own().await?;
    let start = async |settings: &str| fleet.restart_with(Service::Audit, &format!("[database]\n{settings}")).await;
    let refusal = async |settings: &str| start(settings).await.unwrap_err().to_string();
    // The superuser stays logged in, since it could not check the new certificate.
    let mut superuser = fleet.sql_as("postgres").await?;
    let [authority, certificate, key] = certificates(&[])?;
    fs::write(fleet.dir().join("instance.crt"), authority)?;
    fs::write(fleet.dir().join("another.crt"), &certificates(&[])?[0])?;
    fs::write(fleet.database_folder().join("server.crt"), certificate)?;
    fs::write(fleet.database_folder().join("server.key"), key)?;
    sqlx::raw_sql("SELECT pg_reload_conf()").execute(&mut superuser).await?;
    eventually("the certificate is in use", async || Ok(fleet.sql_as("postgres").await.err())).await?;

    assert!(refusal("ca = 'instance.crt'").await.contains("not valid for name"));
    assert!(refusal("verify = 'ca'").await.contains("needs database.ca"));
    assert!(refusal("verify = 'ca'\nca = 'another.crt'").await.contains("invalid peer certificate"));
    let trusting = "verify = 'ca'\nca = 'instance.crt'";
    start(trusting).await?;
    fleet.new_tenant().await?.events(Default::default(), 1).await?;

    sqlx::raw_sql("ALTER SYSTEM SET fsync = off").execute(&mut superuser).await?;
    sqlx::raw_sql("SELECT pg_reload_conf()").execute(&mut superuser).await?;
    assert!(refusal(trusting).await.contains("set database.allow_fsync_off"));
    let lenient = format!("{trusting}\nallow_fsync_off = true");
    start(&lenient).await?;
    assert!(fleet.doctor().await?.of("audit database").contains("fsync off"));
    sqlx::raw_sql("ALTER ROLE custody_audit SET synchronous_commit = off").execute(&mut superuser).await?;
    assert!(refusal(&lenient).await.contains("turn synchronous_commit on"));
    Ok(())
}

#[tokio::test]
async fn valkey_can_have_a_public_certificate_and_the_bucket_takes_its_usual_variables() -> Result<()> {
    let fleet = Fleet::own().await?;
    let [authority, certificate, key] = certificates(&["localhost", "127.0.0.1"])?;
    for (name, pem) in [("public.crt", authority), ("tls/public.crt", certificate), ("tls/public.key", key)] {
        fs::write(fleet.dir().join(name), pem)?;
    }
    let _valkey = fleet.replace_valkey(|settings| settings.replace("valkey-server.", "public.")).await?;
    let _journal = run_with(&fleet, Service::Journal, &[("SSL_CERT_FILE", "public.crt")]).await?;
    passes(&fleet, "journal valkey").await?;

    // Nothing listens at the endpoint, so only a request that goes through the proxy is seen.
    let proxy = api::Api::cleartext("127.0.0.1").await?;
    let endpoint = tokio::net::TcpSocket::new_v4()?;
    endpoint.bind(([127, 0, 0, 1], 0).into())?;
    let endpoint = format!("http://{}", endpoint.local_addr()?);
    let variables = [
        ("CUSTODY__SERVICE__OBJECTS__URL", "s3://bucket"),
        ("AWS_ENDPOINT", &endpoint),
        ("AWS_ACCESS_KEY_ID", "id"),
        ("AWS_SECRET_ACCESS_KEY", "key"),
        ("AWS_ALLOW_HTTP", "true"),
        ("AWS_PROXY_URL", &proxy.url),
    ];
    let _snapshots = run_with(&fleet, Service::SandboxSnapshot, &variables).await?;
    proxy.has_seen(1).await?;
    assert!(proxy.last().target.starts_with(&format!("{endpoint}/bucket")), "{:?}", proxy.last());
    Ok(())
}

#[tokio::test]
async fn with_one_connection_each_every_service_does_its_work_and_an_erasure_completes() -> Result<()> {
    let fleet = Fleet::with(|options| {
        options.vault = true;
        override_all(options, "database.connections = 1");
    })
    .await?;
    let sandbox = crate::runtime::everything::fill(&fleet).await?;
    let Project { tenant, owner, memories, .. } = Project::new(&fleet).await?;
    owner.document("note.txt", "words").await?;
    memories.add(["words"]).await?;
    tenant.operator.rebuild_index(&tenant.name).await?;
    tenant.indexed().await?;

    assert_eq!(tenant.erase(order::subject("owner")).await?.state(), pb::OrderState::Complete);
    sandbox.tenant.clean_up().await?;
    assert_eq!(sandbox.tenant.erase(order::subject("owner")).await?.state(), pb::OrderState::Complete);
    assert_eq!(fleet.doctor().await?.failures(), [""; 0]);
    Ok(())
}
