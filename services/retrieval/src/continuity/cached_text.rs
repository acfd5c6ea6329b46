//! The only form in which text enters the context cache.

use custody_runtime::input::redaction::{Boundary, Derived};

/// Text that has been redacted at the `derived` boundary without changing its line numbers.
pub struct CachedText(String);

impl CachedText {
    /// Redacts `text`, and adds after each redaction marker as many line breaks as the replaced text had.
    pub fn redact(boundary: &Boundary<Derived>, text: &str) -> Self {
        let redacted = boundary.redact(text);
        let mut kept = String::new();
        let mut copied = 0;
        for span in redacted.spans() {
            let end = redacted.offset_of(span.range.end);
            kept += &redacted.as_str()[copied..end];
            kept.extend(text[span.range].matches('\n'));
            copied = end;
        }
        Self(kept + &redacted.as_str()[copied..])
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
