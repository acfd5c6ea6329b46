//! `custody credential`.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use clap::Subcommand;
use custody_client::proto::credential_broker::v1::{Credential, SecretKind};
use futures::TryStreamExt;
use serde_json::{Value, json};

use crate::{
    output::{Output, counted, one_line, time},
    secret::{SecretOptions, kind_word},
    source::operations,
    target::Target,
};

#[derive(Subcommand)]
pub enum Command {
    /// Keep a secret in Vault, for some operations at their destination
    Remember {
        /// An approved operation's name or id. Repeat it for each
        #[arg(long, required_unless_present = "source")]
        operation: Vec<String>,
        /// Every operation of this source that is approved now
        #[arg(long, value_name = "ID", conflicts_with = "operation")]
        source: Option<String>,
        /// What to call it in lists
        #[arg(long, default_value = "", hide_default_value = true)]
        name: String,
        #[command(flatten)]
        secret: SecretOptions,
    },
    /// List your remembered credentials, without their secrets
    List,
    /// Give a credential a new secret, and destroy the old one
    Replace {
        id: String,
        #[command(flatten)]
        secret: SecretOptions,
    },
    /// Destroy a credential
    Forget { id: String },
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let caller = target.member()?;
        let remembered = match self {
            Self::Remember { operation, source, name, secret } => {
                let mut chosen = Vec::new();
                for named in &operation {
                    chosen.push(operations::usable(&caller, named, None).await?);
                }
                if let Some(source) = source {
                    chosen = operations::search(&caller, "", Some(&source), None, usize::MAX).await?;
                    ensure!(
                        !chosen.is_empty(),
                        "no operation of that source is approved; `custody source approve` does that"
                    );
                }
                let destinations =
                    Vec::from_iter(BTreeSet::from_iter(chosen.iter().map(|one| one.destination.clone())));
                let secret = secret.read(&destinations.join(", "))?;
                let operation_ids = chosen.into_iter().map(|one| one.id).collect();
                caller
                    .remember_credential(Credential { name, destinations, operation_ids, ..Default::default() }, secret)
                    .await?
            }
            Self::Replace { id, secret } => {
                // Without --kind, the new secret counts as a bearer token. If it were really a refresh token or a
                // password, the broker would send it to the API as a bearer token, so replacing any other kind needs
                // --kind.
                let known: Vec<_> = caller.list_credentials().try_collect().await?;
                if let Some(old) =
                    known.iter().find(|one| one.id.ends_with(&id.to_lowercase()) && !secret.names_a_kind())
                {
                    ensure!(
                        old.kind() == SecretKind::Bearer,
                        "this credential's kind is {}; say with --kind what the new secret is",
                        kind_word(old.kind()).unwrap_or_default()
                    );
                }
                caller.replace_credential(&id, secret.read(&one_line(&id))?).await?
            }
            Self::List => {
                let columns = ["id", "name", "kind", "destinations", "operation_count", "update_time"];
                return output.list(&columns, caller.list_credentials(), record).await;
            }
            Self::Forget { id } => {
                let forgotten = caller.forget_credential(&id).await?;
                let text = if forgotten { "Forgotten." } else { "You have no such credential, so nothing changed." };
                return output.result(&json!({ "id": id, "forgotten": forgotten }), text);
            }
        };
        let count = counted(remembered.operation_ids.len(), "operation", "operations");
        let destinations = remembered.destinations.join(", ");
        output.created(&record(&remembered), &format!("Remembered, for {count} at {destinations}."))
    }
}

fn record(credential: &Credential) -> Value {
    json!({
        "id": credential.id,
        "name": credential.name,
        "kind": kind_word(credential.kind()),
        "destinations": credential.destinations,
        "operation_ids": credential.operation_ids,
        "operation_count": credential.operation_ids.len(),
        "create_time": time(credential.create_time),
        "update_time": time(credential.update_time),
    })
}
