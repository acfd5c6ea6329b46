//! `custody tenant backup`, `restore` and `move`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use custody_local_fleet::LocalFleet;
use custody_stores::{
    Settings, Stores,
    tenant::{Moved, Plan, relocate},
};
use serde_json::json;

use super::{Access, BARS, Consent, backup, read, restore};
use crate::{
    output::{Output, counted},
    target::Target,
};

#[derive(Subcommand)]
pub enum Command {
    /// Back up one tenant while it is served
    Backup {
        /// The tenant
        name: String,
        /// A folder, or an address such as s3://bucket/prefix. It is new, or has this fleet's earlier backups
        place: PathBuf,
        #[command(flatten)]
        how: backup::How,
    },
    /// Replace one tenant's data with a backup's, or bring it in from another fleet's backup, while the others are served
    Restore {
        /// The tenant
        name: String,
        /// A folder or an address that has its own backup, or the whole fleet's
        place: PathBuf,
        /// Its name in this fleet, if another tenant has its own
        #[arg(long, value_name = "NAME")]
        new_name: Option<String>,
        #[command(flatten)]
        how: restore::How,
    },
    /// Move a tenant to another fleet, and erase this fleet's copy. It is not served meanwhile
    Move {
        /// The tenant
        name: String,
        /// The other fleet: a file as for --stores, or a local fleet's folder
        #[arg(long, value_name = "PATH")]
        to: PathBuf,
        /// Its name there, if another tenant has its own
        #[arg(long, value_name = "NAME")]
        new_name: Option<String>,
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        access: Access,
    },
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        match self {
            Self::Backup { name, place, how } => how.run(&place, Some(&name), target, output).await,
            Self::Restore { name, place, new_name, how } => {
                let stores = how.access.open(target)?.0;
                let identities = how.unlock.read()?;
                let backups = how.backups(&place, &stores, &identities).await?;
                let options = how.options(&stores, &identities).await?;
                let plan = Plan::new(&stores, &backups, (&name, new_name.as_deref()), &options).await?;
                let name = &plan.name;
                let when = backup::when(plan.backup.manifest.time);
                if plan.replaces {
                    how.consent.ask(&format!("this replaces the data of the tenant {name} with that of {when}"))?;
                }
                let (restored, objects, is_served) = plan.run().await?;
                let (applied, mut fields) = how.applied(plan.basis());
                restore::report(&stores, Some(plan.backup), &restored, is_served, &mut fields).await?;
                let mut text = match is_served {
                    true => format!("Restored the tenant {name} as of {when}, {applied}"),
                    false => format!(
                        "Loaded the tenant {name} as of {when}. It waits for a service, which `custody doctor` names. It is then \
                         restored, {applied}"
                    ),
                };
                if !plan.replaces {
                    text += " Its remembered secrets work only if this fleet's broker finds them at the same paths in Vault.";
                }
                let mut record = backup::record(plan.backup, fields);
                (record["name"], record["objects"], record["served"]) = (json!(name), json!(objects), json!(is_served));
                output.result(&record, &text)
            }
            Self::Move { name, to, new_name, consent, access } => {
                let settings = if to.is_dir() { LocalFleet::open(&to)?.store_settings()? } else { read(&to)? };
                let from = access.open(target)?.0;
                let to = Stores::open(Settings::parse(&settings)?, BARS)?;
                consent
                    .ask(&format!("this moves the tenant {name} to the other fleet, and erases it from this one"))?;
                print(&relocate(&from, &to, &name, new_name.as_deref()).await?, output)
            }
        }
    }
}

fn print(
    Moved { id, name, rows, objects, secrets: [in_vault, in_memory], is_finished }: &Moved,
    output: Output,
) -> Result<()> {
    let copied = format!("{} and {}", counted(rows, "row", "rows"), counted(objects, "object", "objects"));
    let mut lines =
        vec![format!("Moved the tenant, with {copied} copied and verified. The other fleet has it as {name}.")];
    lines.push(match is_finished {
        true => "This fleet refuses it with TENANT_MOVED, and has erased its copy.".to_owned(),
        false => "It waits for a service, which `custody doctor` names. The other fleet then serves it, and this one erases its copy.".to_owned(),
    });
    lines.push(match in_vault {
        0 => "It has no secrets in Vault.".to_owned(),
        _ => format!(
            "Vault is left as it is, with {} under the broker's prefix and then {id}/. They go on working if the other \
             broker has the same mount and prefix. If not, copy them there or have them entered again, and delete them here, \
             since no erasure will.",
            counted(in_vault, "secret", "secrets")
        ),
    });
    if *in_memory > 0 {
        lines.push(format!(
            "Put {} again: only this fleet's broker had the secret.",
            counted(in_memory, "binding", "bindings")
        ));
    }
    let record = json!({ "id": id, "name": name, "rows": rows, "objects": objects, "secrets_in_vault": in_vault,
                         "secrets_in_memory": in_memory, "finished": is_finished });
    output.result(&record, &lines.join("\n"))
}
