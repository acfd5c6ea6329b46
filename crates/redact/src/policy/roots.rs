//! The folders that hold a project, under which a path says nothing about the machine or its user.

use std::cmp::Reverse;

use super::{PolicyError, error::within, limits};

const SEPARATORS: [char; 2] = ['/', '\\'];

/// A project's root folders, deepest first.
#[derive(Default)]
pub(crate) struct Roots(Vec<Root>);

struct Root {
    segments: Vec<String>,
    style: Style,
}

#[derive(PartialEq)]
enum Style {
    Posix,
    Drive,
    Unc,
}

impl Roots {
    pub(super) fn new(roots: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, PolicyError> {
        let checked = (1..).zip(roots).map(|(position, root)| {
            within(position, limits::ROOTS, "roots")?;
            Root::new(root.as_ref()).ok_or(PolicyError::Root { position })
        });
        let mut roots = checked.collect::<Result<Vec<_>, _>>()?;
        roots.sort_by_key(|root| Reverse(root.segments.len()));
        Ok(Self(roots))
    }

    /// The length of each root that `text` starts with, deepest first. The caller checks that a segment ends there.
    pub fn prefixes(&self, text: &str) -> impl Iterator<Item = usize> {
        self.0.iter().filter_map(|root| Some(text.len() - root.strip_from(text)?.len()))
    }
}

impl Root {
    fn new(path: &str) -> Option<Self> {
        let style = Style::of(path)?;
        let segments = Vec::from_iter(path.split(SEPARATORS).filter(|part| !part.is_empty()).map(String::from));
        let is_valid = path.len() <= limits::ROOT_BYTES
            && !path.contains(char::is_control)
            && segments.len() > usize::from(style != Style::Posix)
            && !segments.iter().any(|segment| segment == "." || segment == "..");
        is_valid.then_some(Self { segments, style })
    }

    /// Returns the rest of `text` if it starts with this root. A Windows root matches either separator and either case.
    /// Separators can be doubled, as they are in a string literal.
    fn strip_from<'a>(&self, text: &'a str) -> Option<&'a str> {
        Style::of(text).filter(|style| *style == self.style)?;
        self.segments.iter().enumerate().try_fold(text, |rest, (index, segment)| {
            let separators = rest.bytes().take(8).take_while(|b| matches!(b, b'/' | b'\\')).count();
            let (head, rest) = rest[separators..].split_at_checked(segment.len())?;
            let same = if self.style == Style::Posix { head == segment } else { head.eq_ignore_ascii_case(segment) };
            (same && (separators > 0 || index == 0)).then_some(rest)
        })
    }
}

impl Style {
    fn of(path: &str) -> Option<Self> {
        match path.as_bytes() {
            [b'/', ..] => Some(Self::Posix),
            [b'\\', b'\\', ..] => Some(Self::Unc),
            [drive, b':', b'/' | b'\\', ..] if drive.is_ascii_alphabetic() => Some(Self::Drive),
            _ => None,
        }
    }
}
