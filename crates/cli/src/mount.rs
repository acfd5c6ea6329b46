//! `custody mount`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use custody_client::proto::journal::v1::MountChoice;
use serde_json::json;

use crate::{
    grant, library,
    output::{Output, one_line, spinner},
    snapshot::plain,
    target::{Target, has_claim},
};

#[derive(Args)]
pub struct Mount {
    /// The sandbox's folder. The files go read-only into FOLDER.custody-mounts
    folder: PathBuf,
    /// An attachment of the run's private chat, or a document that its searches returned
    #[arg(required = true, value_name = "ID:DIGEST", value_parser = choice)]
    files: Vec<MountChoice>,
    /// The run's chat
    #[arg(long, value_name = "ID")]
    chat: String,
}

impl Mount {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        ensure!(has_claim(), "only a run mounts files; set CUSTODY_CLAIM to what `custody run claim` prints");
        let mounting = spinner("Mounting");
        let mounted = target.member()?.workspace(&self.chat).mount(&self.folder, self.files).await.map_err(plain)?;
        drop(mounting);
        mounted.iter().try_for_each(|file| {
            let mut record = library::record(&file.item);
            let path = file.path.to_string_lossy();
            record["path"] = json!(path);
            output.result(&record, &one_line(&path))
        })
    }
}

fn choice(text: &str) -> Result<MountChoice, &'static str> {
    let (id, digest) =
        text.split_once(':').ok_or("write it as ID:DIGEST, which --json shows for a hit and an attachment")?;
    Ok(MountChoice { item_id: id.to_owned(), digest: grant::digest(digest)?.into() })
}
