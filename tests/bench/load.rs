//! Callers who call as fast as they are answered, and pgbench, which is their yardstick.

use std::{
    fs,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use custody_local_fleet::Tools;
use custody_tests::{Chats, Fleet, Member, Tenant, entry};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};

use crate::python::output;

pub const CALLERS: usize = 64;
pub const ROUNDS: usize = 3;
pub const ROUND: Duration = Duration::from_secs(5);

/// Returns a numbered message of 200 bytes.
pub fn text(number: usize) -> String {
    let words = "The launch moved to March, since the supplier cannot ship the second batch of housings before then.";
    format!("{number:08} {words} {words}")[..200].to_owned()
}

pub async fn append(member: &Member, chat: &str, first: usize, count: usize) -> Result<()> {
    let entries = Vec::from_iter((first..first + count).map(|number| entry::message(&text(number))));
    Ok(member.append(chat, entries).await.map(drop)?)
}

/// Creates members, each with empty conversations of their own.
pub async fn speakers(tenant: &Tenant, members: usize, chats: usize) -> Result<Vec<(Member, Vec<String>)>> {
    let speaker = async |number| {
        let member = tenant.member(&format!("member {number}"));
        let chats = stream::iter(0..chats).then(|_| member.chat(&[])).try_collect().await?;
        Ok((member, chats))
    };
    stream::iter(0..members).map(speaker).buffered(8).try_collect().await
}

/// Returns the calls a second over one round. `call` gets the caller's number and the call's.
pub async fn rate(callers: usize, call: impl AsyncFn(usize, usize) -> Result<()>) -> Result<f64> {
    let started = Instant::now();
    let caller = async |caller| {
        let mut count = 0;
        while started.elapsed() < ROUND {
            call(caller, count).await?;
            count += 1;
        }
        anyhow::Ok(count)
    };
    let calls: usize = try_join_all((0..callers).map(caller)).await?.into_iter().sum();
    Ok(calls as f64 / started.elapsed().as_secs_f64())
}

/// Returns pgbench's rows a second over one round. Each is a prepared insert in its own transaction, over TLS, into a
/// table with one index.
pub async fn pgbench(fleet: &Fleet, clients: usize) -> Result<f64> {
    fleet
        .sql("CREATE TABLE IF NOT EXISTS floor (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, body text)")
        .await?;
    let script = fleet.dir().join("insert.sql");
    fs::write(&script, format!("INSERT INTO floor (body) VALUES ('{}')", text(0)))?;
    let options = format!("--no-vacuum --protocol=prepared --client={clients} --jobs=2 --time={}", ROUND.as_secs());
    let mut pgbench = Command::new(Tools::install().await?.bin().join("pgbench"));
    let report =
        output(pgbench.args(options.split(' ')).arg("--file").arg(script).arg(fleet.database_url("postgres")))?;
    let rate = report.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok());
    rate.context("pgbench gave no rate")
}
