//! Finds, in one pass, the words that the rules for names, labels and commands start from.

use std::sync::LazyLock;

use super::{command, name, search::Search, typed::Spelling};

enum Cue {
    Label(Spelling),
    Ending,
    Command,
    Bearer,
    Block,
}

static SEARCH: LazyLock<Search<Cue>> = LazyLock::new(|| {
    let labels = Spelling::all().map(|(word, spelling)| (word, Cue::Label(spelling)));
    let endings = name::STEMS.split('|').map(|word| (word.to_owned(), Cue::Ending));
    let commands = command::CUES.split('|').map(|word| (word.to_owned(), Cue::Command));
    let others = [("bearer ".to_owned(), Cue::Bearer), ("-----begin".to_owned(), Cue::Block)];
    Search::new(labels.chain(endings).chain(commands).chain(others).collect())
});

#[derive(Default)]
pub(super) struct Cues {
    /// Where each word starts that could be a label.
    pub labels: Vec<(usize, &'static Spelling)>,
    /// Where each word starts that could end a credential's name, in order.
    pub endings: Vec<usize>,
    pub has_command: bool,
    pub has_bearer: bool,
    /// Whether the text has the start of a block such as a private key.
    pub has_block: bool,
}

/// `lower` has its ASCII letters in lower case.
pub(super) fn find(lower: &str) -> Cues {
    let mut cues = Cues::default();
    SEARCH.find(lower.as_bytes(), |start, cue| match cue {
        Cue::Label(spelling) => cues.labels.push((start, spelling)),
        Cue::Ending => cues.endings.push(start),
        Cue::Command => cues.has_command = true,
        Cue::Bearer => cues.has_bearer = true,
        Cue::Block => cues.has_block = true,
    });
    cues.endings.sort_unstable();
    cues
}
