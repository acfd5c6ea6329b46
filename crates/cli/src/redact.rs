//! `custody redact`: the fleet's redaction as a filter. Only a finding's bytes change.

use anyhow::{Context, Result};
use clap::Args;
use custody_redact::redact;
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use crate::{
    input::{Input, numbered_lines},
    output::{self, Output},
};

#[derive(Args)]
pub struct Redact {
    /// Read JSON Lines, and rewrite only the "text" field of each
    #[arg(long)]
    jsonl: bool,
    /// UTF-8 text; - is standard input
    #[arg(default_value = "-")]
    file: Input,
}

impl Redact {
    pub fn run(self, output: Output) -> Result<()> {
        let text = self.file.read()?;
        if self.jsonl {
            // Every line is checked first, so a failure leaves no output that could pass for the whole.
            let lines = numbered_lines(&text).map(|(number, line)| {
                let remedy = "each line must be a JSON object with one \"text\" string";
                redact_line(line).with_context(|| format!("cannot redact line {number} of {}; {remedy}", self.file))
            });
            return output::raw(&lines.collect::<Result<String>>()?);
        }
        let redacted = redact(&text);
        if !output.json {
            return output::raw(redacted.as_str());
        }
        let findings: Vec<_> = redacted.findings().iter().map(|kind| kind.name()).collect();
        output.result(&json!({ "text": redacted.as_str(), "findings": findings }), "")
    }
}

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    text: &'a RawValue,
}

/// The new text is spliced in, since parsing and printing the other fields could round their numbers.
/// The parser's error is dropped, since it can quote the line.
fn redact_line(line: &str) -> Option<String> {
    let field = serde_json::from_str::<Line>(line).ok().filter(|_| line.starts_with('{'))?.text.get();
    let text: Option<String> = serde_json::from_str(field).ok()?;
    let Some(redacted) = text.as_deref().map(redact).filter(|redacted| !redacted.findings().is_empty()) else {
        return Some(format!("{line}\n"));
    };
    let start = field.as_ptr().addr() - line.as_ptr().addr();
    Some(format!("{}{}{}\n", &line[..start], json!(redacted.as_str()), &line[start + field.len()..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_text_of_a_line_changes() {
        let line = |userinfo: &str| {
            format!(
                r#"{{"n": 123456789012345678901234.50, "text": "see https://{userinfo}@db.test/", "é": {{"text": 1}}}}"#
            )
        };
        assert_eq!(redact_line(&line("app:x9Lq2vTz")), Some(line("[REDACTED:url_credential]") + "\n"));
    }

    #[test]
    fn a_line_whose_text_cannot_be_redacted_is_refused() {
        for line in [r#"{"content": "a"}"#, r#"{"text": ["a"]}"#, r#"{"text": "a", "text": "b"}"#, r#"["a"]"#, "a"] {
            assert_eq!(redact_line(line), None, "{line}");
        }
    }
}
