use std::fs;

use custody_proto::retrieval::v1::SearchRequest;
use custody_tests::*;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

const PASSWORD: &str = "p@ss word/#?%=é";

/// Makes the services' roles log in by password alone.
async fn require_passwords(fleet: &Fleet, password: &str) -> Result<()> {
    for service in Service::ALL {
        fleet.sql(&format!("ALTER ROLE {} PASSWORD '{password}'", service.role())).await?;
    }
    let roles = Service::ALL.map(Service::role).join(",");
    let logins = format!("hostssl all {roles} 127.0.0.1/32 scram-sha-256\nhostssl all all 127.0.0.1/32 cert\n");
    fs::write(fleet.dir().join("postgres/pg_hba.conf"), logins)?;
    fs::write(fleet.dir().join("password"), format!("{password}\r\n"))?;
    fleet.sql("SELECT pg_reload_conf()").await
}

async fn restart_with(fleet: &Fleet, service: Service, database: &str) -> Result<()> {
    fleet.restart_with(service, &format!("[database]\n{database}")).await
}

#[tokio::test]
async fn a_password_file_logs_in_and_can_be_changed_with_no_restart() -> Result<()> {
    let fleet = Fleet::own().await?;
    require_passwords(&fleet, PASSWORD).await?;
    for service in Service::ALL {
        restart_with(&fleet, service, "password_file = 'password'").await?;
    }
    let owner = fleet.new_tenant().await?.admin();
    let chat = owner.chat(&["before"]).await?;

    require_passwords(&fleet, "another").await?;
    fleet.until_doctor_passes().await?;
    fleet.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name LIKE 'custody-%'").await?;

    eventually("the pool has new connections", async || Ok(owner.say(&chat, "after").await.ok())).await?;
    assert_eq!(owner.texts(&chat).await?, ["before", "after"]);
    assert!(!fleet.log(JOURNAL)?.contains("p@ss"));
    Ok(())
}

#[tokio::test]
async fn the_server_must_prove_its_name_whatever_the_url_says() -> Result<()> {
    let fleet = Fleet::own().await?;
    let stranger = Fleet::shared().await?;
    let url = fleet.database_url("custody_audit");
    let lax = format!("url = '{}?sslmode=require'", url.split('?').next().unwrap());
    restart_with(&fleet, Service::Audit, &lax).await?;

    let foreign = format!("{lax}\nca = '{}'", stranger.config("gateway").ca.display());
    let refusal = restart_with(&fleet, Service::Audit, &foreign).await.unwrap_err().to_string();
    assert!(
        refusal.contains("database.url: cannot connect") && refusal.contains("invalid peer certificate"),
        "{refusal}"
    );

    // The server's certificate does not have this other spelling of its address.
    let misnamed = lax.replace("127.0.0.1", "[::ffff:127.0.0.1]");
    let refusal = restart_with(&fleet, Service::Audit, &misnamed).await.unwrap_err().to_string();
    assert!(refusal.contains("not valid for name"), "{refusal}");
    Ok(())
}

#[tokio::test]
async fn every_service_works_through_pgbouncer_in_transaction_mode() -> Result<()> {
    let fleet = Fleet::with(|options| options.model = true).await?;
    require_passwords(&fleet, PASSWORD).await?;
    let roles = Service::ALL.map(Service::role);
    let by_certificate = PgBouncer::start(&fleet, &roles, PASSWORD, true).await?;
    let by_password = PgBouncer::start(&fleet, &roles, PASSWORD, false).await?;
    for service in Service::ALL {
        let (port, login) = match service {
            Service::Journal | Service::Audit => (by_certificate.port, ""),
            _ => (by_password.port, "password_file = 'password'"),
        };
        let url = format!("postgres://{}@localhost:{port}/custody", service.role());
        restart_with(&fleet, service, &format!("url = '{url}'\ntransaction_pooling = true\n{login}")).await?;
    }
    let logged = Service::ALL.map(|service| fleet.log(Process::Service(service, 0)).map_or(0, |log| log.len()));

    let gateway = fleet.config("gateway");
    let tenant = async || Traffic::start(&fleet, &gateway, api::Api::start(&fleet).await?).await?.finish().await;
    tokio::try_join!(tenant(), tenant(), tenant())?;
    let owner = fleet.new_tenant().await?.admin();
    let chat = owner.chat(&["My puppy needs a vet."]).await?;
    let run_id = owner.run_task(&owner.create_task(run::task(&chat)).await?.id).await?.run_id;
    owner.claim_run(&run_id, run::LEASE).await?.complete(Default::default()).await?;
    owner.searchable(&chat).await?;

    assert_eq!(owner.search(SearchRequest { query: "sick dog".into(), ..Default::default() }).await?.hits.len(), 1);
    assert_eq!(fleet.doctor().await?.failures(), [""; 0]);
    // The client and the jobs try again, which would hide a statement that reached the wrong server connection.
    for (service, start) in Service::ALL.into_iter().zip(logged) {
        let log = fleet.log(Process::Service(service, 0))?;
        assert!(!log[start..].contains("SQLSTATE") && !log[start..].contains(r#""ERROR""#), "{}", &log[start..]);
    }
    Ok(())
}

#[tokio::test]
async fn the_bootstrap_sql_needs_no_superuser_and_can_be_run_again() -> Result<()> {
    let fleet = Fleet::own().await?;
    let sql = String::from_utf8(fleet.command().args(["db", "bootstrap"]).output().await?.stdout)?;
    // Other names, since this cluster has the roles already.
    let sql = sql.replace("'custody_'", "'trial_'");
    fleet.sql("CREATE ROLE administrator CREATEROLE").await?;
    fleet.sql("CREATE DATABASE managed OWNER administrator").await?;
    let mut managed = PgConnection::connect(&format!("{}&dbname=managed", fleet.database_url("postgres"))).await?;

    let elsewhere = format!("CREATE SCHEMA extensions; CREATE EXTENSION vector SCHEMA extensions; {sql}");
    let error = sqlx::raw_sql(AssertSqlSafe(elsewhere)).execute(&mut managed).await.unwrap_err();
    assert!(error.to_string().contains("in the schema public"), "{error}");

    let script = format!("ROLLBACK; CREATE EXTENSION vector; SET SESSION AUTHORIZATION administrator; {sql}{sql}");
    sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut managed).await?;

    let usable =
        "SELECT nspname::text FROM pg_namespace WHERE pg_get_userbyid(nspowner) = 'trial_' || nspname || '_owner'
                  AND has_schema_privilege(to_regrole('trial_' || nspname), oid, 'USAGE') ORDER BY oid";
    assert_eq!(
        sqlx::query_scalar::<_, String>(usable).fetch_all(&mut managed).await?,
        Service::ALL.map(Service::schema)
    );
    Ok(())
}

#[tokio::test]
async fn a_service_waits_for_its_schema_alive_and_not_ready() -> Result<()> {
    let fleet = Fleet::overriding(Service::Audit, &format!("{STATUS}\ndatabase.wait = '5m'")).await?;
    fleet.stop(AUDIT).await?;
    fleet.sql("UPDATE audit._migrations SET success = false").await?;

    let (started, watched) = tokio::join!(fleet.start(AUDIT), async {
        eventually("it says why", async || Ok(fleet.log(AUDIT)?.contains("behind this release").then_some(()))).await?;
        let status = fleet.status_of(AUDIT)?;
        assert_eq!((status.passes("/livez").await, status.passes("/readyz").await), (true, false));
        assert_eq!(status.sum("custody_ready", &[]).await?, Some(0.0));
        fleet.sql("UPDATE audit._migrations SET success = true").await
    });

    watched.and(started)?;
    assert!(fleet.status_of(AUDIT)?.passes("/readyz").await);
    Ok(())
}
