//! Why an archive was not read.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A sentence for the caller, with cause and remedy. It quotes nothing from the archive.
    #[error("{0}")]
    Invalid(String),
    #[error("the archive has more files than the quota allows")]
    TooManyFiles,
    #[error("the archive has more data than the quota allows")]
    TooManyBytes,
    /// `input` or `keep` itself failed.
    #[error("the archive could not be received or stored")]
    Interrupted,
}

/// An error that does not yet have the number of the archive's member. Its texts are static, so they quote nothing.
#[derive(Debug, thiserror::Error)]
#[error("the archive was refused")]
pub enum Fault {
    /// Completes a sentence that starts with the member, and gives the remedy.
    Member(&'static str),
    /// Which of the member's paths is at fault, and what is wrong with it.
    Path(&'static str, &'static str),
    /// Completes a sentence that starts with the archive, and gives the remedy.
    Archive(&'static str),
    BadHeader,
    CutShort,
    TooManyFiles,
    TooManyBytes,
    Interrupted,
}

impl Fault {
    pub fn at(self, number: u64) -> Error {
        Error::Invalid(match self {
            Self::Member(problem) => format!("member {number} of the archive {problem}"),
            Self::Path(which, problem) => format!(
                "the {which} of member {number} of the archive {problem}; \
                 use plain paths from the top folder, as `tar -C FOLDER .` does"
            ),
            Self::Archive(problem) => format!("the archive {problem}"),
            Self::BadHeader if number == 1 => {
                "member 1 of the archive has no valid tar header; check `compression`, and that it is a tar archive"
                    .to_owned()
            }
            Self::BadHeader => format!("member {number} of the archive has a damaged header; make the archive again"),
            Self::CutShort => format!(
                "the archive is cut short at member {number}; send all of it with its end marker, and check `compression`"
            ),
            Self::TooManyFiles => return Error::TooManyFiles,
            Self::TooManyBytes => return Error::TooManyBytes,
            Self::Interrupted => return Error::Interrupted,
        })
    }
}

/// Recovers a `Fault` that a reader wrapped in an `io::Error`. Any other error is a decompressor's.
impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::CutShort,
            _ => Self::Archive(
                "cannot be decompressed; check `compression`, that the data is undamaged, \
                 and that a zstd window is at most 8 MiB, as it is without `--long` or `--ultra`",
            ),
        })
    }
}
