//! Groups lines into records: the fewest lines that detection needs to see together.

use crate::{
    Pattern, compile,
    secret::{
        assignment, block, name,
        typed::{self, Table},
    },
};

/// What can stand between the first and last line of a private key: base64, headers, and a literal's punctuation.
static KEY_LINE: Pattern = Pattern::new(|| {
    compile(
        r#"^(?:[\s"',+>\#]|\\+[nrt"/])*(?:(?:Proc-Type|DEK-Info|Version|Comment): |[A-Za-z0-9+/=\\]*[\s"',+\\]*$|[A-Za-z0-9+/=]{16})"#,
    )
});

#[derive(Default)]
pub(super) struct Record {
    json: Json,
    in_private_key: bool,
    /// The indent of the line that began a YAML block scalar.
    block: Option<usize>,
    /// The last line that had text was a label, a question, an unfinished command or a credential's `name`.
    continues: bool,
    /// A label's value can still come, after blank lines or a code fence.
    awaits_value: bool,
    /// The table that has a column of credentials, while its rows go on.
    table: Option<Table>,
}

#[derive(Default, PartialEq)]
enum Json {
    #[default]
    NotBegun,
    Open(usize),
    Over,
}

impl Record {
    /// Takes the next line, and says whether the record is whole.
    pub fn ends_with(&mut self, line: &[u8]) -> bool {
        // End the record at a line that is not UTF-8, so that the filter refuses it.
        let Ok(line) = str::from_utf8(line) else { return true };
        if !self.table.as_mut().is_some_and(|table| table.continues(line)) {
            self.table = Table::new(line);
        }
        self.awaits_value =
            (self.awaits_value && typed::is_blank_or_fence(line.trim_end())) || typed::awaits_value(line);
        let indent = block::indent(line);
        let line = line.trim_ascii();
        let open_block = self.block.filter(|&outer| indent > outer && !line.is_empty());
        self.block = open_block.or_else(|| block::follows(line).then_some(indent));
        if !line.is_empty() {
            let names_credential = line.rsplit_once("name: ").and_then(|(_, named)| name::classify(named)).is_some();
            // Code can put an assignment's value on the next line.
            let assigns = line.ends_with(['=', '(']) && assignment::first_value(line).is_some();
            self.continues = names_credential || assigns || line.ends_with([':', '?', '\\']);
            self.json = match self.json {
                Json::NotBegun if line.starts_with(['{', '[']) => follow_json(0, line),
                Json::Open(depth) => follow_json(depth, line),
                _ => Json::Over,
            };
            self.in_private_key = match line.rsplit_once("-----BEGIN") {
                Some((_, rest)) => rest.contains("PRIVATE KEY") && !rest.contains("-----END"),
                None => self.in_private_key && !line.contains("-----END") && KEY_LINE.is_match(line),
            };
        }
        let is_labelled = self.continues || self.awaits_value || self.table.is_some();
        !(is_labelled || self.block.is_some() || self.in_private_key || matches!(self.json, Json::Open(_)))
    }
}

/// Counts brackets outside strings, and gives up at the first byte that JSON could not have.
fn follow_json(mut depth: usize, line: &str) -> Json {
    let mut in_string = false;
    let mut bytes = line.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' if in_string => drop(bytes.next()),
            _ if in_string => {}
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth > 0 => depth -= 1,
            _ if b" \t\r,:0123456789+-.Etruefalsn".contains(&byte) => {}
            _ => return Json::Over,
        }
    }
    if depth > 0 && !in_string { Json::Open(depth) } else { Json::Over }
}
