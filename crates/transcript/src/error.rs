//! Why a file was refused. A cause holds only fixed words, so an error cannot quote the file.

const FORMATS: &str = "OpenAI, Anthropic, ChatGPT, Claude, Claude Code, Codex, LangChain, the Vercel AI SDK, Gemini, \
                       Bedrock, ShareGPT, Open WebUI or LibreChat";

/// The first thing wrong with a transcript.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Error {
    pub(crate) line: usize,
    pub(crate) cause: Cause,
}

impl Error {
    /// Returns the line of the problem, counted from 1.
    pub fn line(&self) -> usize {
        self.line
    }

    pub fn is_unknown_format(&self) -> bool {
        matches!(self.cause, Cause::Format | Cause::FormatBecause(_))
    }

    /// Whether the file was refused only because it holds more than one conversation.
    pub fn is_several(&self) -> bool {
        matches!(self.cause, Cause::Several)
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("the file holds no messages, or only hidden reasoning")]
    Empty,
    #[error("the file holds no memories")]
    NoMemories,
    #[error("invalid JSON at column {column}")]
    Syntax { column: usize },
    #[error("invalid JSON: the value is cut short; close its quotes and brackets")]
    CutShort,
    #[error("invalid JSON: a string is cut short, or holds a raw line break or tab; close it or escape them")]
    ControlCharacter,
    #[error("the text is not UTF-8; save the file as UTF-8")]
    Encoding,
    #[error("the file cannot be read: {0}")]
    Read(std::io::ErrorKind),
    #[error("the format is unknown; give a list of messages with \"role\" and \"content\", or a file of {FORMATS}")]
    Format,
    #[error("the format is unknown, since {0}. The known formats are those of {FORMATS}")]
    FormatBecause(Box<Cause>),
    #[error("the file holds more than one conversation")]
    Several,
    #[error("the messages' parents form a circle")]
    Circle,
    #[error("{what} is over the limit of {limit}")]
    TooLarge { what: &'static str, limit: &'static str },
    #[error("{what} must be {expected}")]
    Type { what: &'static str, expected: &'static str },
    #[error("{what} has no \"{field}\"")]
    Missing { what: &'static str, field: &'static str },
    #[error("unknown role; use user, assistant, system, developer, tool or function")]
    Role,
    #[error("a content part has an unknown type; use text, an attachment, reasoning, a tool call or a tool result")]
    Part,
    #[error("the tool result answers no earlier call in the file; add the call or remove the result")]
    Unpaired,
    #[error("{what} is {size} bytes and the limit is {limit}")]
    TooLong { what: &'static str, size: usize, limit: usize },
    #[error("the time is unreadable; write it like 2025-03-04T09:30:00Z")]
    Time,
    #[error("the time is ambiguous because {0}; write it like 2025-03-04T09:30:00Z")]
    AmbiguousTime(&'static str),
}
