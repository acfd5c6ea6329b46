//! `custody export`.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::Args;
use custody_client::{Member, proto::journal::v1::OrderKind};
use futures::TryStreamExt;
use serde_json::json;
use sha2::{Digest, Sha256};
use zip::{ZipWriter, write::SimpleFileOptions};

use super::{Who, show};
use crate::{
    output::{Output, byte_progress, counted, one_line},
    target::Target,
};

const ABOUT: &str = "All that Custody holds about one member. Each .jsonl file is a table, whose enums are the numbers that \
                     Custody's protos give them. journal/files/ITEM/VERSION are uploads, which journal/versions.jsonl names.";

#[derive(Args)]
pub struct Export {
    /// The ZIP archive to write, with all that the fleet holds about the member who acts
    #[arg(required_unless_present_any = ["order", "list"], conflicts_with_all = ["order", "list", "operator"])]
    file: Option<PathBuf>,
    /// As an administrator, record that this member is owed an export. Only they can take it, even while suspended
    #[arg(long, value_name = "MEMBER")]
    order: Option<String>,
    /// Your own for --order, such as a ticket's number
    #[arg(long, requires = "order")]
    reference: Option<String>,
    /// As an administrator, list the exports that were ordered or taken
    #[arg(long, conflicts_with = "order")]
    list: bool,
    #[command(flatten)]
    who: Who,
}

impl Export {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        if let Some(file) = self.file {
            let count = write(&target.member()?, &file).await?;
            let place = one_line(&file.to_string_lossy());
            let text = format!(
                "Wrote {} to {place}. It is a separate copy, which erasure does not reach.",
                counted(count, "file", "files")
            );
            return output.result(&json!({ "file": place, "files": count }), &text);
        }
        let governance = self.who.governance(target)?;
        let Some(subject) = self.order else {
            return output.list(show::COLUMNS, governance.list_orders(OrderKind::Export), show::record).await;
        };
        let order = governance.order_export(&subject, &self.reference.unwrap_or_default()).await?;
        output.created(&show::record(&order), "It is complete once the member has taken their export.")
    }
}

/// Writes the archive, and returns how many files it has. It is a temporary file until it is complete, and only its
/// owner can read it.
async fn write(member: &Member, path: &Path) -> Result<usize> {
    let unwritable = || format!("cannot write {}", path.display());
    let folder = std::path::absolute(path)?.parent().map(Path::to_owned).with_context(unwritable)?;
    let mut archive = ZipWriter::new(tempfile::NamedTempFile::new_in(folder).with_context(unwritable)?);
    let options = SimpleFileOptions::default().large_file(true);
    let progress = byte_progress("Exporting");
    let mut own_row = Vec::new();
    let mut files = Vec::<(String, usize, Sha256)>::new();
    for (service, mut pieces) in member.export_own_data() {
        while let Some(piece) = pieces.try_next().await.with_context(|| format!("{service} did not give its part"))? {
            if !piece.path.is_empty() {
                let name = format!("{service}/{}", piece.path);
                archive.start_file(&name, options).with_context(unwritable)?;
                files.push((name, 0, Sha256::new()));
            }
            let (name, size, digest) = files.last_mut().context("a service sent data before any name")?;
            archive.write_all(&piece.data).with_context(unwritable)?;
            if name == "journal/members.jsonl" {
                own_row.extend(&piece.data);
            }
            *size += piece.data.len();
            digest.update(&piece.data);
            progress.inc(piece.data.len() as u64);
        }
    }
    // The id comes from the export itself, because a suspended member can make no other call that would give it.
    let id =
        serde_json::from_slice::<serde_json::Value>(&own_row).context("the export lacks the member's own row")?["id"]
            .take();
    let listed = files.iter().map(|(path, size, digest)| json!({ "path": path, "size_bytes": size, "sha256": hex::encode(digest.clone().finalize()) }));
    let manifest = json!({ "format": 1, "about": ABOUT, "member_id": id, "time": chrono::Utc::now(), "files": Vec::from_iter(listed) });
    archive.start_file("manifest.json", options)?;
    serde_json::to_writer_pretty(&mut archive, &manifest).with_context(unwritable)?;
    archive.finish().with_context(unwritable)?.persist(path).with_context(unwritable)?;
    Ok(files.len())
}
