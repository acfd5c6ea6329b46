//! `custody redaction preview` and `apply`.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use custody_client::{
    Member,
    proto::{
        journal::v1::FlaggedRecord,
        retrieval::v1::{RescanRequest, RescanResponse},
    },
};
use custody_redact::Kind;
use futures::TryStreamExt;
use serde_json::{Value, json};

use crate::output::{self, Output, counted, id_or_null, spinner};

const COLUMNS: &[&str] = &["record", "id", "number", "entry_id", "findings"];
const ROTATE: &str = "Rotate every credential that was found: whoever could read it has seen it, and backups hold it.";

type Counts = BTreeMap<String, i64>;

#[derive(Default)]
struct Totals {
    counts: Counts,
    memories: i64,
    passages: i64,
    reindexed: i64,
}

pub async fn preview(caller: &Member, output: Output) -> Result<()> {
    let mut records = caller.preview_journal_redaction();
    let mut journal = Counts::new();
    let mut rows = Vec::new();
    let mut count = 0;
    let working = spinner("Examining the journal");
    while let Some(flagged) = records.try_next().await? {
        add(&mut journal, &flagged.finding_counts);
        count += 1;
        if output.json { output.result(&record(&flagged, true), "")? } else { rows.push(record(&flagged, false)) }
    }
    drop(working);
    let found = rescan(caller, RescanRequest { page_size: 1000, ..Default::default() }).await?;
    if !rows.is_empty() {
        output::line(&format!("{}\n", output::table(COLUMNS, &rows)))?;
    }
    let mut advice = Vec::from_iter((has_credential(&journal) || has_credential(&found.counts)).then_some(ROTATE));
    if found.memories + found.passages > 0 {
        advice.push("Back up first, and then `custody redaction apply` redacts the memories and the index.");
    }
    if count > 0 {
        advice.push(
            "The journal is never rewritten. A retraction hides an entry from every reader, and it stays stored.",
        );
    }
    let text = format!("Journal: {}{}\n{}", counted(count, "record", "records"), aside(&journal), found.line());
    let record = json!({ "journal": { "records": count, "findings": journal }, "retrieval": found.record() });
    conclude(output, record, &text, &advice)
}

pub async fn apply(caller: &Member, page_size: i32, output: Output) -> Result<()> {
    let done = rescan(caller, RescanRequest { apply: true, page_size, ..Default::default() }).await?;
    let again = counted(done.reindexed, "chat or document is", "chats and documents are");
    let text = match done.memories + done.passages {
        0 => "The current rules find nothing more in the memories and the index.".to_owned(),
        _ => format!("{}\nThey are redacted, and {again} being indexed again.", done.line()),
    };
    let advice = Vec::from_iter(has_credential(&done.counts).then_some(ROTATE));
    conclude(output, json!({ "retrieval": done.record(), "reindexed": done.reindexed }), &text, &advice)
}

async fn rescan(caller: &Member, mut request: RescanRequest) -> Result<Totals> {
    let mut totals = Totals::default();
    let _working = spinner("Examining memories and the index");
    loop {
        let RescanResponse { finding_counts, memory_count, passage_count, reindexed_count, next_page_token } =
            caller.rescan(request.clone()).await?;
        add(&mut totals.counts, &finding_counts);
        totals.memories += memory_count;
        totals.passages += passage_count;
        totals.reindexed += reindexed_count;
        if next_page_token.is_empty() {
            return Ok(totals);
        }
        request.page_token = next_page_token;
    }
}

impl Totals {
    fn line(&self) -> String {
        let memories = counted(self.memories, "memory", "memories");
        let passages = counted(self.passages, "passage", "passages");
        format!("Memories and index: {memories} and {passages}{}", aside(&self.counts))
    }

    fn record(&self) -> Value {
        json!({ "memories": self.memories, "passages": self.passages, "findings": self.counts })
    }
}

fn conclude(output: Output, mut record: Value, text: &str, advice: &[&str]) -> Result<()> {
    record["advice"] = advice.into();
    output.result(&record, &[&[text], advice].concat().join("\n"))
}

fn add(totals: &mut Counts, counts: &HashMap<String, i64>) {
    counts.iter().for_each(|(name, count)| *totals.entry(name.clone()).or_default() += count);
}

fn has_credential(counts: &Counts) -> bool {
    [Kind::Secret, Kind::UrlCredential].iter().any(|kind| counts.contains_key(kind.name()))
}

/// Formats counts of findings, such as `2 email, 1 secret`.
fn words(counts: &Counts) -> String {
    Vec::from_iter(counts.iter().map(|(name, count)| format!("{count} {name}"))).join(", ")
}

fn aside(counts: &Counts) -> String {
    if counts.is_empty() { String::new() } else { format!(" ({})", words(counts)) }
}

fn record(flagged: &FlaggedRecord, for_programs: bool) -> Value {
    let counts = Counts::from_iter(flagged.finding_counts.clone());
    json!({
        "record": flagged.kind().word(),
        "id": flagged.id,
        "number": Some(flagged.number).filter(|number| *number > 0),
        "entry_id": id_or_null(&flagged.entry_id),
        "findings": if for_programs { json!(counts) } else { json!(words(&counts)) },
    })
}
