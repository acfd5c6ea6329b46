use anyhow::{Context, Result};
use custody_openapi::{DOCUMENT_BYTES, Document};
use tokio::io::AsyncReadExt;

use crate::{
    input::Input,
    output::{Output, table},
};

pub async fn run(file: &Input, output: Output) -> Result<()> {
    let mut enough = file.open().await?.take(DOCUMENT_BYTES as u64 + 1);
    let mut bytes = Vec::new();
    enough.read_to_end(&mut bytes).await.with_context(|| format!("cannot read {file}"))?;
    let report = Document::parse(&bytes).with_context(|| format!("cannot load {file}"))?.inspect();

    let [offered, omitted] =
        ["operations", "omitted"].map(|name| report[name].as_array().map_or(&[][..], Vec::as_slice));
    let mut sections = vec![table(&["name", "effect", "method", "path"], offered)];
    if !omitted.is_empty() {
        sections.push(table(&["operation", "reason"], omitted));
    }
    sections.push(format!("{} offered, {} omitted", offered.len(), omitted.len()));
    output.result(&report, &sections.join("\n\n"))
}
