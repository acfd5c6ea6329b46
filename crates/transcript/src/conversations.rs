//! Groups a file's records into conversations.

use std::io::Read;

use crate::{
    Cause, Error, Transcript,
    draft::Draft,
    entries,
    formats::{Extent, Format},
    input::{Object, Record, Records},
    repeats,
};

/// Reads a file that holds one conversation, which has at least one entry. Lists of messages, requests and responses
/// are joined in order.
pub fn read(input: impl Read) -> Result<Transcript, Error> {
    let mut draft = Draft::default();
    let mut previous: Option<Format> = None;
    for record in Records::new(input) {
        let record = record?;
        let object = record.object()?;
        let format = Format::of(&object, previous);
        if previous.is_some_and(|previous| [previous, format].iter().any(|one| one.extent == Extent::Whole)) {
            return Err(Error { line: record.line, cause: Cause::Several });
        }
        format.read(&record, &object, &mut draft)?;
        previous = Some(format);
    }
    let transcript = entries::finish(draft)?;
    if transcript.entries.is_empty() { Err(Error { line: 1, cause: Cause::Empty }) } else { Ok(transcript) }
}

/// Reads each conversation of a file, and holds only one at a time. A conversation can have no entries. One that is
/// refused gives an error, and those after it are still read.
pub fn read_each(input: impl Read) -> impl Iterator<Item = Result<Transcript, Error>> {
    let mut open = Open::default();
    let records = Records::new(input).map(Some).chain([None]);
    records
        .flat_map(move |record| match record {
            Some(record) => open.add(record),
            None => [open.close(), None],
        })
        .flatten()
}

type Closed = Option<Result<Transcript, Error>>;

/// The conversation that the next record may continue.
#[derive(Default)]
struct Open {
    draft: Option<Result<Draft, Error>>,
    /// The format of the last record that was valid JSON.
    previous: Option<Format>,
    /// Whether the file has had a record that holds a conversation, so that a bad record is one of those.
    has_conversations: bool,
}

impl Open {
    /// Adds a record, and returns the conversations that it ends: the one before it, and its own.
    fn add(&mut self, record: Result<Record, Error>) -> [Closed; 2] {
        let added = record.and_then(|record| {
            let object = record.object()?;
            let format = Format::of(&object, self.previous);
            let was_answered = self.previous.replace(format).is_some_and(|one| one.extent == Extent::Piece);
            self.has_conversations |= matches!(format.extent, Extent::Whole | Extent::Opening);
            let stands_alone =
                format.extent == Extent::Whole || (format.extent == Extent::Unknown && self.has_conversations);
            let starts = stands_alone
                || record.opens_array
                || (format.extent == Extent::Opening
                    && !(was_answered && self.is_continued_by(format, &record, &object)));
            let before = if starts { self.close() } else { None };
            if let Ok(draft) = self.draft.get_or_insert_with(|| Ok(Draft::default()))
                && let Err(error) = format.read(&record, &object, draft)
            {
                self.draft = Some(Err(error));
            }
            Ok([before, if stands_alone { self.close() } else { None }])
        });
        added.unwrap_or_else(|error| {
            if self.has_conversations {
                return [self.close(), Some(Err(error))];
            }
            self.draft = Some(self.draft.take().transpose().and(Err(error)));
            [None, None]
        })
    }

    /// Whether a request of an API's log carries on the open conversation.
    fn is_continued_by(&mut self, format: Format, record: &Record, object: &Object) -> bool {
        let Some(Ok(draft)) = &mut self.draft else { return false };
        let mut request = Draft::default();
        format.read(record, object, &mut request).is_ok() && repeats::continues(&request, draft)
    }

    fn close(&mut self) -> Closed {
        Some(self.draft.take()?.and_then(entries::finish))
    }
}
