//! A conversation as its format's reader found it: in the file's order, with its tool calls not yet paired.

use std::collections::HashSet;

use custody_proto::{
    Timestamp,
    journal::v1::{Answer, Citation, LinkedResource, MessageRole, ToolStatus, part},
};

use crate::{
    About, Cause, Dropped, File,
    input::{Lines, Object, Size, date},
    repeats::History,
};

const MAX_PIECES: usize = 1_000_000;
pub(crate) const TIME: &[&str] = &["created_at", "createdAt", "create_time", "timestamp"];

#[derive(Default)]
pub(crate) struct Draft {
    /// The conversation's id in its product.
    pub id: Option<String>,
    pub about: About,
    pub turns: Vec<Turn>,
    /// The id of the last turn of the branch that was in use.
    pub current: Option<String>,
    pub dropped: Dropped,
    /// The size of the records so far.
    pub size: Size,
    /// How many pieces the turns have had.
    pieces: usize,
    pub first_line: usize,
    /// The line that is being read.
    pub line: usize,
    pub lines: Lines,
    pub log: Log,
    pub history: History,
    /// What had been dropped when the last turn began.
    dropped_before: Dropped,
}

/// What a coding agent's log says in one record and means for later ones.
#[derive(Default)]
pub(crate) struct Log {
    pub seen: HashSet<String>,
    /// The id of the latest turn of the main agent, and of a subagent.
    pub latest: [Option<String>; 2],
    /// The id of the model's latest response, and the turn that has its token counts.
    pub response: Option<(String, usize)>,
    pub settings: Answer,
}

/// One message of the file.
#[derive(Default)]
pub(crate) struct Turn {
    pub line: usize,
    pub id: Option<String>,
    pub parent: Parent,
    pub time: Option<Timestamp>,
    pub role: MessageRole,
    pub speaker: String,
    pub answer: Answer,
    pub token_count: Option<i32>,
    pub citations: Vec<Citation>,
    /// Whether its texts are fragments of one text, with nothing between them.
    pub is_fragmented: bool,
    pub pieces: Vec<Piece>,
}

#[derive(Default, PartialEq)]
pub(crate) enum Parent {
    #[default]
    Previous,
    None,
    /// An id that the file lacks means none in a product's file, and the previous turn in any other.
    Id(String),
    Turn(usize),
}

/// Texts, links, calls and results make an entry's key. Attachments do not.
pub(crate) enum Piece {
    Text(String),
    Link(LinkedResource),
    Attached(part::Content),
    File(File),
    Call(Call),
    Result(Outcome),
}

pub(crate) struct Call {
    pub id: Option<String>,
    pub name: String,
    pub arguments: String,
}

#[derive(Default)]
pub(crate) struct Outcome {
    pub call_id: Option<String>,
    pub name: Option<String>,
    /// Whether it answers the call just before it.
    pub is_with_call: bool,
    /// Whether it was written inside its call, and gives way to a result of the same `call_id` that stands alone.
    pub is_fallback: bool,
    pub status: ToolStatus,
    pub output: String,
    /// The output as the file wraps it, if it does. The entry's key is made from this.
    pub wrapped: Option<String>,
}

impl Draft {
    /// Whether a product wrote the file. Nobody can correct such a file, and its format grows without notice, so what
    /// is unknown in it is counted instead of refused.
    pub fn is_export(&self) -> bool {
        !self.about.source.is_empty()
    }

    /// Says that the value which starts with `text` is being read, for errors and for the next turn.
    pub fn at(&mut self, text: &str) {
        self.line = self.lines.at(text);
    }

    pub fn begin(&mut self, role: MessageRole) -> Result<&mut Turn, Cause> {
        self.check_room()?;
        self.dropped_before = self.dropped;
        self.turns.push(Turn { line: self.line, role, ..Turn::default() });
        Ok(self.turn())
    }

    pub fn check_room(&self) -> Result<(), Cause> {
        let is_full = self.turns.len().max(self.pieces) > MAX_PIECES;
        if is_full {
            Err(Cause::TooLarge { what: "one conversation", limit: "1,000,000 messages or parts" })
        } else {
            Ok(())
        }
    }

    /// The turn that was begun last.
    pub fn turn(&mut self) -> &mut Turn {
        self.turns.last_mut().expect("a reader begins a turn before it fills one")
    }

    pub fn push(&mut self, piece: Piece) {
        self.pieces += 1;
        let pieces = &mut self.turn().pieces;
        // Most turns have one piece, and a vector would make room for four.
        pieces.reserve_exact(usize::from(pieces.is_empty()));
        pieces.push(piece);
    }

    /// Whether the last turn holds nothing, and held no reasoning.
    pub fn is_blank(&mut self) -> bool {
        self.turn().pieces.is_empty() && self.dropped.reasoning_blocks == self.dropped_before.reasoning_blocks
    }

    /// Keeps a blank turn as an empty message. A product's placeholder, which never held anything, is left out.
    pub fn keep_blank(&mut self) {
        if self.is_blank() && (!self.is_export() || self.dropped.attachments > self.dropped_before.attachments) {
            self.push(Piece::Text(String::new()));
        }
    }

    pub fn time(&mut self, object: &Object, names: &[&str]) -> Result<Option<Timestamp>, Cause> {
        match object.get(names).map(date::parse).transpose() {
            Err(_) if self.is_export() => {
                self.dropped.other += 1;
                Ok(None)
            }
            time => time.map(Option::flatten),
        }
    }

    /// Takes the conversation's title, times and marks from the object that holds it.
    pub fn describe(&mut self, conversation: &Object) {
        let time = |names| conversation.get(names).and_then(|time| date::parse(time).ok().flatten());
        let about = &mut self.about;
        about.title = conversation.string(&["title", "name"]).unwrap_or(std::mem::take(&mut about.title));
        about.create_time = time(TIME).or(about.create_time);
        about.update_time = time(&["updated_at", "updatedAt", "update_time"]).or(about.update_time);
        about.archived |= conversation.is_true(&["is_archived", "isArchived", "archived"]);
        about.pinned |= conversation.is_true(&["is_starred", "pinned"]);
    }
}

impl Parent {
    /// Reads the field in which a message names its parent.
    pub fn named(message: &Object, field: &str) -> Self {
        match message.string(&[field]) {
            Some(id) => Self::Id(id),
            None if message.has(&[field]) => Self::None,
            None => Self::Previous,
        }
    }
}
