//! Detects the kinds `secret` and `url_credential`.

pub(crate) mod assignment;
pub(crate) mod block;
mod call;
mod command;
mod cue;
mod data;
mod extent;
mod formats;
mod message;
pub(crate) mod name;
mod option;
mod position;
mod search;
pub(crate) mod typed;
pub(crate) mod value;

use crate::Finding;

/// A value is searched for further secrets unless it is longer than this, which keeps time linear.
const MAX_REREAD: usize = 256;

pub(crate) fn scan(text: &str, found: &mut Vec<Finding>) {
    // Words are searched for in a lower-case copy. A case-insensitive search cannot skip ahead to its literals, and is
    // several times slower.
    let lower = text.to_ascii_lowercase();
    let cues = cue::find(&lower);
    position::scan(text, &cues, found);
    if cues.has_command {
        command::scan(text, found);
    }
    option::scan(text, found);
    call::scan(text, &lower, found);
    assignment::scan(text, &lower, &cues, found);
    formats::scan(text, &cues, found);
    typed::scan(text, &cues, found);
}
