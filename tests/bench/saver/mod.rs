//! `CustodySaver` beside LangGraph's `PostgresSaver`, on one long thread.

use std::path::Path;

use anyhow::Result;
use custody_tests::Fleet;
use serde::Deserialize;
use serde_json::json;

use crate::{
    append::PACKAGES,
    python::Python,
    report::{MIB, Targets, heading, row},
};

/// Each pair is Custody's figure, and then `PostgresSaver`'s.
#[derive(Deserialize)]
struct Figures {
    step: [f64; 2],
    cold_step: [f64; 2],
    bytes: [f64; 2],
    request_bytes: f64,
}

pub async fn beside_postgres_saver() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let python = Python::with_client(&PACKAGES)?;
    let fleet = Fleet::own().await?;
    let given = json!({
        "database": fleet.database_url("postgres"),
        "environment": fleet.environment(),
        "prose": root.join("tests/bench/documents/texts"),
    });
    let tenant = fleet.new_tenant().await?;
    let Figures { step, cold_step, bytes, request_bytes } =
        python.run(include_str!("turns.py"), &tenant.name, given)?;

    let mut targets = Targets::default();
    heading("A LangGraph thread, beside PostgresSaver", &["Custody", "Postgres", "ratio", "at most"]);
    targets.print("a step at turn 300, ms", &step, step[0] / step[1], 1.0);
    row("at 400, with a new saver, ms", &[cold_step[0], cold_step[1], cold_step[0] / cold_step[1]]);
    targets.print("stored by 400 turns, MiB", &bytes.map(|it| it / MIB), bytes[0] / bytes[1], 0.1);
    row("request ids, for a day, MiB", &[request_bytes / MIB]);
    targets.check()
}
