//! Sends entries to the journal in batches, and names the line of one that it refuses.

use std::fmt;

use anyhow::Result;
use custody_client::{
    Member,
    proto::journal::v1::{AppendEntriesRequest, AppendEntriesResponse},
};
use custody_transcript::{Follows, Located};
use prost::Message;

const BATCH_ENTRIES: usize = 500;
const BATCH_BYTES: usize = 3 * 1024 * 1024;

/// The journal refused an entry for what it holds, and would refuse it again.
#[derive(Debug)]
pub struct Refused(String);

impl fmt::Display for Refused {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Refused {}

/// Splits the entries with these indexes into batches, in each of which every entry follows the one before it. One that
/// is larger than a batch is sent alone, and the journal accepts or refuses it. So is one with files, so that the answer
/// shows whether they were attached.
pub fn split(entries: &[Located], indexes: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
    let mut batches: Vec<Vec<usize>> = Vec::new();
    let mut bytes = 0;
    for index in indexes {
        let Located { entry, follows, files, .. } = &entries[index];
        let size = entry.encoded_len();
        bytes += size;
        let continues = |batch: &[usize]| {
            let last = batch[batch.len() - 1];
            files.is_empty() && entries[last].files.is_empty() && [Follows::End, Follows::Entry(last)].contains(follows)
        };

        match batches.last_mut() {
            Some(batch) if batch.len() < BATCH_ENTRIES && bytes <= BATCH_BYTES && continues(batch) => batch.push(index),
            _ => {
                batches.push(vec![index]);
                bytes = size;
            }
        }
    }
    batches
}

/// Sends a request. `line` gives the line of the request's entry with an index.
pub async fn send(
    caller: &Member,
    request: AppendEntriesRequest,
    line: impl Fn(usize) -> usize,
) -> Result<AppendEntriesResponse> {
    let count = request.entries.len();
    caller.append_entries(request).await.map_err(|error| {
        let named = error.metadata("field").and_then(entry_index).filter(|index| *index < count);
        let too_large_alone = (count == 1 && error.metadata("limit").is_some()).then_some(0);
        let Some(index) = named.or(too_large_alone) else { return error.into() };
        // The error names an index in the batch, but the user needs the line of their file.
        let cause = error.to_string().replace(&format!("entries[{index}]"), "entry");
        Refused(format!("line {}: {cause}", line(index))).into()
    })
}

/// Returns the entry's index in a field's path: 3 for `entries[3].message.role`.
fn entry_index(field: &str) -> Option<usize> {
    field.strip_prefix("entries[")?.split_once(']')?.0.parse().ok()
}

#[cfg(test)]
mod tests {
    use custody_client::proto::journal::v1::Entry;

    use super::*;

    fn lengths(entries: impl IntoIterator<Item = (usize, Follows)>) -> Vec<usize> {
        let entry = |size| Entry { id: "x".repeat(size), ..Default::default() };
        let located = |(size, follows)| Located { line: 1, entry: entry(size), follows, files: Vec::new() };
        let entries = Vec::from_iter(entries.into_iter().map(located));
        split(&entries, 0..entries.len()).iter().map(Vec::len).collect()
    }

    #[test]
    fn a_batch_ends_at_its_count_its_size_or_a_branch() {
        const MIB: usize = 1024 * 1024;
        let plain = |sizes: &[usize]| lengths(sizes.iter().map(|&size| (size, Follows::End)));
        assert_eq!(plain(&[1; 1001]), [500, 500, 1]);
        assert_eq!(plain(&[MIB, MIB, MIB, 1]), [2, 2]);
        assert_eq!(plain(&[4 * MIB, 1, 4 * MIB]), [1, 1, 1]);
        let tree = [Follows::Start, Follows::Entry(0), Follows::Entry(0), Follows::Entry(2), Follows::Start];
        assert_eq!(lengths(tree.map(|follows| (1, follows))), [2, 2, 1]);
    }

    #[test]
    fn a_field_names_its_entry() {
        let fields = ["entries[13].message.citations[2]", "entries[0]", "entries", "conversation_id"];
        assert_eq!(fields.map(entry_index), [Some(13), Some(0), None, None]);
    }
}
