//! `custody binding`, and the bindings that `custody up` takes from its environment.

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use custody_client::proto::credential_broker::v1::{self as pb, Binding, SecretText, secret::Kind};
use futures::TryStreamExt;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use url::Url;
use uuid::Uuid;

use crate::{
    call,
    input::Input,
    output::{Output, time},
    secret::{self, SecretOptions, kind_word},
    target::Target,
};

/// The largest request body that is read. No fleet accepts a larger one.
const BODY_BYTES: u64 = 1 << 30;

#[derive(Subcommand)]
pub enum Command {
    /// Connect the tenant to a provider, or replace the binding of this name, as the operator
    Put(Box<Put>),
    /// List the tenant's bindings, without their secrets
    List,
    /// End a binding and destroy its secret, as the operator
    Delete { name: String },
    /// Send a request with a binding's secret, and print the reply as it comes
    Call {
        /// Its name, or its id
        binding: String,
        /// With any query, such as /v1/chat/completions
        path: String,
        /// The request's body; - is standard input
        #[arg(long, value_name = "FILE")]
        body: Option<Input>,
        /// [default: POST with a body, and otherwise GET]
        #[arg(long)]
        method: Option<String>,
        /// Repeat it for each. A body is JSON unless one of these says otherwise
        #[arg(long, value_name = "NAME: VALUE", value_parser = header)]
        header: Vec<pb::Header>,
    },
}

#[derive(Args)]
pub struct Put {
    name: String,
    /// The provider, such as https://api.example.com/v1. Its path, and all below it, may be called
    url: Url,
    /// A further path that may be called. Repeat it for each
    #[arg(long)]
    path: Vec<String>,
    /// Let administrators name it in a source. A URL with no path then opens none to `binding call`
    #[arg(long)]
    serves_sources: bool,
    /// The provider needs no secret
    #[arg(long, conflicts_with = "SecretOptions")]
    no_secret: bool,
    #[command(flatten)]
    secret: SecretOptions,
}

fn header(text: &str) -> Result<pb::Header, &'static str> {
    let (name, value) = text.split_once(':').ok_or("write it like 'accept: text/event-stream'")?;
    Ok(pb::Header { name: name.trim().to_ascii_lowercase(), value: value.trim().to_owned() })
}

fn binding_at(name: &str, url: &Url, mut paths: Vec<String>, serves_sources: bool) -> Result<Binding> {
    ensure!(
        url.query().is_none() && url.username().is_empty() && url.password().is_none(),
        "a binding's URL must have no query and no user"
    );
    if url.path() != "/" || paths.is_empty() && !serves_sources {
        paths.insert(0, url.path().to_owned());
    }
    Ok(Binding {
        name: name.to_owned(),
        destination: url.origin().ascii_serialization(),
        paths,
        serves_sources,
        ..Default::default()
    })
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        match self {
            Self::Put(put) => {
                let operator = target.operator()?;
                let binding = binding_at(&put.name, &put.url, put.path, put.serves_sources)?;
                let secret = (!put.no_secret).then(|| put.secret.read(&binding.destination)).transpose()?;
                let binding = operator.put_binding(&target.tenant(), binding, secret).await?;
                let caveat = if binding.in_memory_only {
                    " With no Vault, its secret lasts until the broker stops."
                } else {
                    ""
                };
                output.result(&record(&binding), &format!("Put binding {}.{caveat}", binding.id))
            }
            Self::List => {
                let columns = ["id", "name", "destination", "paths", "kind", "serves_sources", "in_memory_only"];
                output.list(&columns, target.member()?.list_bindings(), record).await
            }
            Self::Delete { name } => {
                target.operator()?.delete_binding(&target.tenant(), &name).await?;
                output.result(&json!({ "name": name, "deleted": true }), "Deleted.")
            }
            Self::Call { binding, path, body, method, header: mut headers } => {
                let mut request =
                    pb::CallBindingRequest { binding_id: id(target, &binding).await?, path, ..Default::default() };
                request.method = method.unwrap_or_else(|| if body.is_some() { "POST" } else { "GET" }.to_owned());
                if let Some(body) = body {
                    body.open()
                        .await?
                        .take(BODY_BYTES)
                        .read_to_end(&mut request.body)
                        .await
                        .with_context(|| format!("cannot read {body}"))?;
                    if headers.iter().all(|header| header.name != "content-type") {
                        headers.push(pb::Header { name: "content-type".into(), value: "application/json".into() });
                    }
                }
                let reply = target.member()?.call_binding(pb::CallBindingRequest { headers, ..request }).await?;
                let status = call::print(reply, json!({}), output).await?;
                ensure!((200..300).contains(&status), "HTTP {status}");
                Ok(())
            }
        }
    }
}

/// Returns the id of a binding, given its name or its id.
pub async fn id(target: &Target, named: &str) -> Result<String> {
    if Uuid::try_parse(named).is_ok() {
        return Ok(named.to_owned());
    }
    ensure!(!crate::target::has_claim(), "a claim cannot list bindings, so give the binding's id");
    let all: Vec<_> = target.member()?.list_bindings().try_collect().await?;
    Ok(all
        .into_iter()
        .find(|one| one.name == named)
        .context("the tenant has no such binding; `custody binding list` shows them")?
        .id)
}

fn record(binding: &Binding) -> Value {
    json!({
        "id": binding.id,
        "name": binding.name,
        "destination": binding.destination,
        "paths": binding.paths,
        "kind": kind_word(binding.kind()),
        "serves_sources": binding.serves_sources,
        "in_memory_only": binding.in_memory_only,
        "update_time": time(binding.update_time),
    })
}

/// Parses `NAME,URL,VARIABLE[,PLACE:NAME]`. No error message quotes the text, in case someone put a secret in it.
pub fn from_environment(text: &str) -> Result<(Binding, pb::Secret)> {
    let parts = Vec::from_iter(text.split(',').map(str::trim));
    let (name, url, variable, place) = match parts[..] {
        [name, url, variable] => (name, url, variable, None),
        [name, url, variable, place] => (name, url, variable, Some(secret::place(place).map_err(anyhow::Error::msg)?)),
        _ => anyhow::bail!("write --binding like openai,https://api.openai.com/v1,OPENAI_API_KEY"),
    };
    let value = std::env::var(variable).ok().map(SecretText::from).filter(|value| !value.value.trim().is_empty());
    let value =
        value.context("the third part of --binding must be the name of a variable that is exported and not empty")?;
    let value = value.value.trim().into();
    let kind = if place.is_some() { secret::api_key(value, place) } else { Kind::Bearer(value) };
    let url = url.parse().context("the second part of --binding must be a URL")?;
    Ok((binding_at(name, &url, Vec::new(), false)?, pb::Secret { kind: Some(kind), ..Default::default() }))
}
