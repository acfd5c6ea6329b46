//! The reference pages say what the code does. `make docs` writes those that are generated.

mod api;
mod commands;
mod settings;

use std::{env, fs};

use custody_tests::Result;

const NOTICE: &str = "<!-- `make docs` writes this page. -->\n\n";

fn expect_page(name: &str, text: &str) -> Result<()> {
    let path = format!("../docs/reference/{name}.md");
    let text = format!("{NOTICE}{}\n", text.trim_end());
    if env::var_os("CUSTODY_WRITE_DOCS").is_some() {
        fs::write(&path, &text)?;
    }
    assert!(fs::read_to_string(&path)? == text, "docs/reference/{name}.md is out of date; run `make docs`");
    Ok(())
}

/// Puts text on one line and escapes it, for a cell of a Markdown table.
fn cell(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ").replace('|', "\\|")
}
