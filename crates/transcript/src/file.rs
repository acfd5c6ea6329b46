//! Finds the messages in a file, whichever way it wraps them, and the line on which each starts.

use crate::{
    Cause, Error,
    json::{Json, Object},
    message::ROLE,
};

pub(crate) enum Item<'a> {
    /// The content of a top-level `system`.
    System(Json<'a>),
    Message(Object<'a>),
}

/// Calls `visit` with each message and its line. `wrappers` are the keys under which an object can hold the list.
pub(crate) fn for_each_item<'a>(
    text: &'a str,
    wrappers: &[&str],
    mut visit: impl FnMut(usize, Item<'a>) -> Result<(), Cause>,
) -> Result<(), Error> {
    let newlines: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
    let line_at = |offset: usize| newlines.partition_point(|&newline| newline < offset) + 1;
    let mut visit = |value: Json, item: Result<Item<'a>, Cause>| {
        let line = line_at(value.source().as_ptr().addr() - text.as_ptr().addr());
        item.and_then(|item| visit(line, item)).map_err(|cause| Error { line, cause })
    };

    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Json>();
    loop {
        let rest = text[values.byte_offset()..].trim_ascii_start();
        let Some(value) = values.next() else { return Ok(()) };
        let value = value.map_err(|error| syntax_error(&error, rest, line_at(text.len() - rest.len())))?;

        let wrapper = value.object().filter(|object| !object.has(ROLE));
        let messages = match wrapper.as_ref().and_then(|wrapper| Some((wrapper, wrapper.get(wrappers)?))) {
            Some((wrapper, messages)) => {
                if let Some(system) =
                    wrapper.get(&["system"]).filter(|system| !matches!(system.source(), "\"\"" | "[]"))
                {
                    visit(system, Ok(Item::System(system)))?;
                }
                let Some(messages) = messages.array() else {
                    return visit(messages, Err(Cause::Type { what: "\"messages\"", expected: "an array" }));
                };
                messages
            }
            None => value.items(),
        };
        for message in messages {
            let object = message.object().ok_or(Cause::Type { what: "each item", expected: "a JSON object" });
            visit(message, object.map(Item::Message))?;
        }
    }
}

/// Converts a JSON error. `rest` is the file from the start of the bad value, which is on `first_line`.
fn syntax_error(error: &serde_json::Error, rest: &str, first_line: usize) -> Error {
    // The parser notices an unfinished record of JSON Lines only on a later line, so report the record's own line.
    let mut lines = rest.lines().map(str::trim_end).filter(|line| !line.is_empty());
    let is_record = lines.next().is_some_and(|line| line.starts_with('{') && !line.ends_with('['))
        && lines.next().is_none_or(|line| line.starts_with('{'));
    if is_record && (error.is_eof() || error.line() > first_line) {
        Error { line: first_line, cause: Cause::CutShort }
    } else if error.is_eof() {
        Error { line: first_line + rest.trim_end().matches('\n').count(), cause: Cause::CutShort }
    } else if error.to_string().starts_with("control character") {
        Error { line: error.line(), cause: Cause::ControlCharacter }
    } else {
        Error { line: error.line(), cause: Cause::Syntax { column: error.column() } }
    }
}
