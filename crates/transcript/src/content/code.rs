//! Tells a text's code from its prose.
//!
//! This is laxer than CommonMark, as models are: a fence that opens in a list item lasts until its closing fence,
//! whether or not the lines between are indented.

/// Finds the first `tag` that is not in a fenced block or between backticks.
pub(crate) fn find_outside_code(text: &str, tag: &str) -> Option<usize> {
    outside_code(text, tag).next()
}

/// Finds each `tag` that is not in a fenced block or between backticks.
pub(crate) fn outside_code<'t>(text: &'t str, tag: &'t str) -> impl Iterator<Item = usize> + 't {
    let mut code = Code::default();
    let mut scanned = 0;
    text.match_indices(tag).map(|(at, _)| at).filter(move |&at| {
        code.scan(&text[scanned..at], scanned == 0);
        scanned = at;
        code.fence.is_none() && code.span == 0
    })
}

/// Whether the text so far ends inside code.
#[derive(Default)]
struct Code<'t> {
    fence: Option<&'t str>,
    /// Whether the fence opened in a block quote, which it cannot outlast.
    is_quoted: bool,
    /// How many backticks opened the span.
    span: usize,
}

impl<'t> Code<'t> {
    fn scan(&mut self, text: &'t str, starts_line: bool) {
        for (number, line) in text.split('\n').enumerate() {
            let (line, is_whole) = (line.trim(), number > 0 || starts_line);
            if number > 0 {
                self.span = 0;
                self.fence = self.fence.filter(|_| !self.is_quoted || line.starts_with('>'));
            }
            if let Some(fence) = self.fence {
                let line = if self.is_quoted { line.trim_start_matches(['>', ' ']) } else { line };
                if is_whole && line.starts_with(fence) && line.trim_start_matches(['`', '~']).is_empty() {
                    self.fence = None;
                }
            } else if let Some(fence) = opening_fence(line).filter(|_| is_whole) {
                (self.fence, self.is_quoted) = (Some(fence), line.starts_with('>'));
            } else {
                for run in line.split(|c| c != '`').map(str::len).filter(|&run| run > 0) {
                    if self.span == 0 {
                        self.span = run;
                    } else if self.span == run {
                        self.span = 0;
                    }
                }
            }
        }
    }
}

/// Returns the marks of the fence that a line opens, after any marks of lists and quotes.
fn opening_fence(line: &str) -> Option<&str> {
    let line = line.trim_start_matches(|c: char| c.is_ascii_digit() || " \t>-*+.)".contains(c));
    let after = line.trim_start_matches(['`', '~']);
    let marks = &line[..line.len() - after.len()];
    (marks.len() >= 3 && !after.contains('`')).then_some(marks)
}
