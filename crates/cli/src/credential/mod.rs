//! `custody credential`.

mod connect;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use clap::Subcommand;
use custody_client::proto::credential_broker::v1::{Credential, ForgetCredentialResponse, SecretKind};
use futures::TryStreamExt;
use serde_json::{Value, json};

use crate::{
    output::{Output, counted, id_or_null, one_line, time},
    secret::{SecretOptions, kind_word},
    source::operations,
    target::Target,
};

#[derive(Subcommand)]
pub enum Command {
    /// Connect your account to a source, by its consent page
    Connect(connect::Connect),
    /// Keep a secret in Vault, for some operations at their destination
    Remember {
        /// An approved operation's name or id. Repeat it for each
        #[arg(long, required_unless_present = "source")]
        operation: Vec<String>,
        /// Every approved operation of this source, now and later
        #[arg(long, value_name = "ID", conflicts_with = "operation")]
        source: Option<String>,
        /// What to call it in lists
        #[arg(long, default_value = "", hide_default_value = true)]
        name: String,
        #[command(flatten)]
        secret: SecretOptions,
    },
    /// Let a credential be used for every approved operation of a source, now and later
    Bind { id: String, source: String },
    /// List your remembered credentials, without their secrets
    List,
    /// Give a credential a new secret, and destroy the old one
    Replace {
        id: String,
        #[command(flatten)]
        secret: SecretOptions,
    },
    /// Destroy a credential, and revoke a connection at its issuer
    Forget { id: String },
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let caller = target.member()?;
        let remembered = match self {
            Self::Connect(connect) => {
                let connection = connect.run(&caller).await?;
                let text = format!("Connected. Your calls to source {} now use this account.", connection.source_id);
                return output.created(&record(&connection), &text);
            }
            Self::Bind { id, source } => caller.bind_credential(&id, &source).await?,
            Self::Remember { operation, source, name, secret } => {
                let mut chosen = Vec::new();
                for named in &operation {
                    chosen.push(operations::usable(&caller, named, None).await?);
                }
                if let Some(source) = &source {
                    chosen = operations::search(&caller, "", Some(source), None, usize::MAX).await?;
                }
                let destinations =
                    Vec::from_iter(BTreeSet::from_iter(chosen.iter().map(|one| one.destination.clone())));
                // An administrator may enter a secret before anything is approved, to have an MCP server list its tools.
                let told = if chosen.is_empty() { "the source".to_owned() } else { destinations.join(", ") };
                let secret = secret.read(&told)?;
                let operation_ids = chosen.into_iter().map(|one| one.id).collect();
                let source_id = source.unwrap_or_default();
                let credential = Credential { name, destinations, operation_ids, source_id, ..Default::default() };
                caller.remember_credential(credential, secret).await?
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
                let columns =
                    ["id", "name", "kind", "destinations", "source_id", "operation_count", "lapsed", "update_time"];
                return output.list(&columns, caller.list_credentials(), record).await;
            }
            Self::Forget { id } => {
                let known: Vec<_> = caller.list_credentials().try_collect().await?;
                let is_connection =
                    known.iter().any(|one| one.id.ends_with(&id.to_lowercase()) && !one.application_id.is_empty());
                let ForgetCredentialResponse { forgotten, revoked } = caller.disconnect(&id).await?;
                let text = match (forgotten, revoked) {
                    (false, _) => "You have no such credential, so nothing changed.",
                    (true, true) => "Forgotten, and revoked at its issuer.",
                    _ if is_connection => "Forgotten. Its issuer has not revoked it, so withdraw its access there too.",
                    _ => "Forgotten.",
                };
                return output.result(&json!({ "id": id, "forgotten": forgotten, "revoked": revoked }), text);
            }
        };
        let count = match remembered.source_id.as_str() {
            "" => counted(remembered.operation_ids.len(), "operation", "operations"),
            _ => "the source's approved operations".to_owned(),
        };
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
        "source_id": id_or_null(&credential.source_id),
        "application_id": id_or_null(&credential.application_id),
        "scopes": credential.scopes,
        "lapsed": credential.lapsed,
        "create_time": time(credential.create_time),
        "update_time": time(credential.update_time),
    })
}
