//! What an import added, and what it left out.

use std::ops::AddAssign;

use custody_transcript::Dropped;
use serde_json::{Value, json};

use crate::output::counted;

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub added: usize,
    pub skipped: usize,
    pub files: usize,
    pub redactions: i64,
    pub dropped: Dropped,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, Self { added, skipped, files, redactions, dropped }: Self) {
        self.added += added;
        self.skipped += skipped;
        self.files += files;
        self.redactions += redactions;
        self.dropped += dropped;
    }
}

impl Tally {
    /// Adds the counts to a record.
    pub fn record(&self, mut record: Value) -> Value {
        let Dropped { reasoning_blocks, reasoning_bytes, attachments, hidden_messages, other, surrogates } =
            self.dropped;
        record["added"] = json!(self.added);
        record["skipped"] = json!(self.skipped);
        record["files"] = json!(self.files);
        record["redactions"] = json!(self.redactions);
        record["replaced_surrogates"] = json!(surrogates);
        record["dropped"] = json!({
            "reasoning_blocks": reasoning_blocks,
            "reasoning_bytes": reasoning_bytes,
            "attachments": attachments,
            "hidden_messages": hidden_messages,
            "other": other,
        });
        record
    }

    pub fn lines(&self) -> Vec<String> {
        let Dropped { reasoning_blocks, reasoning_bytes, attachments, hidden_messages, other, surrogates } =
            self.dropped;
        let reasoning = format!(" of hidden reasoning ({reasoning_bytes} bytes)");
        let counts = [
            ("Skipped", self.skipped, "entry that was", "entries that were", " already there"),
            ("Uploaded", self.files, "file", "files", " to your Library"),
            ("Redacted", self.redactions as usize, "secret", "secrets", ""),
            ("Replaced", surrogates, "half of a surrogate pair", "halves of surrogate pairs", " with U+FFFD"),
            ("Dropped", reasoning_blocks, "block", "blocks", &reasoning),
            ("Dropped", attachments, "attachment", "attachments", ""),
            ("Dropped", hidden_messages, "message", "messages", " that the product hid"),
            ("Dropped", other, "other item", "other items", ", such as an event or a list of tools"),
        ];
        let lines = counts.into_iter().filter(|(_, count, ..)| *count > 0);
        let lines = lines.map(|(verb, count, one, many, rest)| format!("{verb} {}{rest}.", counted(count, one, many)));
        [format!("Added {}.", counted(self.added, "entry", "entries"))].into_iter().chain(lines).collect()
    }
}
