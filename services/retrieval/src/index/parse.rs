//! Parses a document in a child process, which runs this same program.

use std::{io, time::Duration};

use custody_extract::{Caps, Extracted, Failure, Unread};
use custody_proto::{
    fleet::v1::ReadDocumentSourceResponse,
    journal::v1::{self as pb, IndexFailure, Item},
};
use custody_runtime::{Error, Reason, Result, background::waiting, peers::peer};
use futures::stream;
use serde::Deserialize;
use tokio::process::Command;
use tonic::Streaming;

/// The argument that, in place of `serve`, makes the program a parser.
pub const PARSE_COMMAND: &str = "parse";
const MIB: usize = 1 << 20;

/// The settings `[service.documents]`.
#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Parsing {
    pub parsers: u8,
    #[serde(with = "humantime_serde")]
    timeout: Duration,
    memory_bytes: u64,
    text_bytes: usize,
}

impl Default for Parsing {
    fn default() -> Self {
        Self { parsers: 2, timeout: Duration::from_secs(60), memory_bytes: 512 * MIB as u64, text_bytes: 32 * MIB }
    }
}

impl Parsing {
    pub fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(self.parsers > 0, "service.documents.parsers must be at least 1");
        anyhow::ensure!(
            !self.timeout.is_zero() && self.timeout.as_secs() <= 3600,
            "service.documents.timeout must be more than zero and at most 1h"
        );
        anyhow::ensure!(self.memory_bytes >= 64 * MIB as u64, "service.documents.memory_bytes must be at least 64 MiB");
        anyhow::ensure!(
            (1..=256 * MIB).contains(&self.text_bytes),
            "service.documents.text_bytes must be from 1 to 256 MiB"
        );
        Ok(())
    }

    /// Parses a document. The inner error means that the document is at fault. The outer error means that something
    /// else failed, so the document will be tried again.
    pub async fn parse(
        self,
        document: &Item,
        pieces: Streaming<ReadDocumentSourceResponse>,
    ) -> Result<Result<Extracted, IndexFailure>> {
        // This link leads to the running program even after its file has been replaced.
        let mut child = Command::new("/proc/self/exe");
        child.args(std::env::args_os().skip(1).take_while(|argument| argument != "serve")).arg(PARSE_COMMAND);
        let data = stream::try_unfold(pieces, async |mut pieces| {
            let piece = peer::next("journal", &mut pieces).await.map_err(io::Error::other)?;
            Ok(piece.map(|piece| (piece.data, pieces)))
        });
        let caps = Caps { time: self.timeout, memory_bytes: self.memory_bytes, text_bytes: self.text_bytes };
        let media_type = document.version.as_ref().map_or("", |version| &version.media_type);
        let _wait = waiting(self.timeout);
        match custody_extract::extract(child, caps, &document.title, media_type, data)
            .await
            .map_err(io::Error::downcast::<Error>)
        {
            Ok(judged) => Ok(judged.map_err(reported)),
            Err(Ok(error)) if error.reason() == Reason::ItemDamaged => Ok(Err(IndexFailure::Malformed)),
            Err(Ok(error)) => Err(error),
            Err(Err(error)) => Err(Error::internal(&format!("a parser did not run: {}", error.kind()))),
        }
    }
}

pub fn unread(Unread { picture_pages, characters, parts, formulas }: Unread) -> pb::Unread {
    let [picture_pages, characters, parts, formulas] =
        [picture_pages, characters, parts, formulas].map(|count| count.try_into().unwrap_or(i32::MAX));
    pb::Unread { picture_pages, characters, parts, formulas }
}

fn reported(failure: Failure) -> IndexFailure {
    match failure {
        Failure::Encrypted => IndexFailure::Encrypted,
        Failure::NoText => IndexFailure::NoText,
        Failure::UnknownFormat => IndexFailure::UnknownFormat,
        Failure::NotUtf8 => IndexFailure::NotUtf8,
        Failure::Malformed => IndexFailure::Malformed,
        Failure::TooLarge => IndexFailure::TooLarge,
        Failure::TimedOut => IndexFailure::TimedOut,
        Failure::Crashed => IndexFailure::Crashed,
    }
}
