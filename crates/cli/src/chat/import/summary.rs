//! What became of an account's conversations.

use anyhow::Result;
use serde_json::json;

use super::{account::Outcome, tally::Tally};
use crate::output::{Output, counted};

#[derive(Default)]
pub struct Summary {
    pub conversations: usize,
    pub created: usize,
    pub deleted: usize,
    pub empty: usize,
    pub failed: usize,
    pub unread_files: usize,
    pub tally: Tally,
}

impl Summary {
    pub fn add(&mut self, outcome: &Outcome) {
        self.conversations += 1;
        match outcome {
            Outcome::Imported(imported) => {
                self.created += usize::from(imported.is_new);
                self.tally += imported.tally;
            }
            Outcome::Read(tally) => {
                self.empty += usize::from(tally.added == 0);
                self.tally += *tally;
            }
            Outcome::Deleted => self.deleted += 1,
            Outcome::Failed(_) => self.failed += 1,
        }
    }

    pub fn print(&self, dry_run: bool, output: Output) -> Result<()> {
        let Self { conversations, created, deleted, empty, failed, unread_files, tally } = *self;
        let read = counted(conversations, "conversation", "conversations");
        let mut lines = tally.lines();
        if dry_run {
            lines[0] = format!("Read {read}, with {}, and imported nothing.", counted(tally.added, "entry", "entries"));
        } else {
            lines.insert(0, format!("Read {read}, and created {}.", counted(created, "chat", "chats")));
        }
        let left_out = [
            (
                deleted,
                "conversation whose chat was",
                "conversations whose chats were",
                " deleted; --include-deleted imports them again",
            ),
            (empty, "conversation", "conversations", " with no messages"),
            (unread_files, "other JSON file", "other JSON files", " of the export"),
        ];
        let left_out = left_out.into_iter().filter(|(count, ..)| *count > 0);
        lines.extend(left_out.map(|(count, one, many, rest)| format!("Left out {}{rest}.", counted(count, one, many))));
        let record = json!({
            "conversations": conversations,
            "created": created,
            "deleted": deleted,
            "empty": empty,
            "failed": failed,
            "unread_files": unread_files,
            "dry_run": dry_run,
        });
        output.result(&tally.record(record), &lines.join("\n"))
    }
}
