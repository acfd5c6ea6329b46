//! `custody application`.

use anyhow::Result;
use clap::{Args, Subcommand};
use custody_client::proto::credential_broker::v1::Application;
use serde_json::{Value, json};
use url::Url;

use crate::{
    output::{Output, id_or_null, time},
    secret,
    target::Target,
};

#[derive(Args)]
pub struct Command {
    #[command(subcommand)]
    action: Action,
    /// Act as the operator, and not as an administrator
    #[arg(long, global = true)]
    operator: bool,
}

#[derive(Subcommand)]
enum Action {
    /// Store an application that you created at an issuer; its secret comes from a prompt or standard input
    Add(Box<Add>),
    /// List the applications, without their secrets
    List,
    /// Give an application a new client secret; its members stay connected
    Rotate { id: String },
    /// End an application; its members must connect again
    Delete { id: String },
}

#[derive(Args)]
struct Add {
    /// The APIs or MCP servers that its tokens are for, such as https://api.example.com
    #[arg(required = true, value_name = "URL")]
    destinations: Vec<Url>,
    #[arg(long, value_name = "ID")]
    client_id: String,
    /// The issuer, whose endpoints are discovered unless you give them
    #[arg(long, value_name = "URL", required_unless_present = "token_url")]
    issuer: Option<String>,
    /// The consent page
    #[arg(long, value_name = "URL", requires = "token_url")]
    authorization_url: Option<String>,
    #[arg(long, value_name = "URL", requires = "authorization_url")]
    token_url: Option<String>,
    #[arg(long, value_name = "URL")]
    revocation_url: Option<String>,
    /// A scope that every connection asks for. Repeat it for each
    #[arg(long)]
    scope: Vec<String>,
    /// The resource to ask tokens for, if the issuer wants one
    #[arg(long, value_name = "URI")]
    resource: Option<String>,
    /// A further parameter of the consent page, such as access_type=offline. Repeat it for each
    #[arg(long, value_name = "NAME=VALUE", value_parser = parameter)]
    parameter: Vec<(String, String)>,
    /// Send the client's secret in the form, and not by the Basic scheme
    #[arg(long)]
    secret_in_body: bool,
    /// It is a public client
    #[arg(long, conflicts_with = "secret_in_body")]
    no_secret: bool,
}

fn parameter(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it like access_type=offline")?;
    Ok((name.to_owned(), value.to_owned()))
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        // The two callers' clients have different types.
        macro_rules! applications {
            ($($call:tt)*) => {
                match self.operator {
                    true => target.operator()?.applications(&target.tenant()).$($call)*,
                    false => target.member()?.applications().$($call)*,
                }
            };
        }
        match self.action {
            Action::Add(add) => {
                let secret = (!add.no_secret).then(|| secret::one("Client secret", &add.client_id)).transpose()?;
                let application = Application::from(*add);
                let application = applications!(register(application, secret).await?);
                output.created(&record(&application), "Members can now run `custody credential connect SOURCE`.")
            }
            Action::List => {
                let columns = ["id", "destinations", "client_id", "token_url", "automatic", "update_time"];
                output.list(&columns, applications!(list()), record).await
            }
            Action::Rotate { id } => {
                let secret = secret::one("New client secret", &crate::output::one_line(&id))?;
                output.result(&record(&applications!(rotate_secret(&id, secret).await?)), "Rotated.")
            }
            Action::Delete { id } => {
                applications!(delete(&id).await?);
                output.result(&json!({ "id": id, "deleted": true }), "Deleted.")
            }
        }
    }
}

impl From<Add> for Application {
    fn from(add: Add) -> Self {
        Self {
            destinations: add.destinations.iter().map(|url| url.origin().ascii_serialization()).collect(),
            client_id: add.client_id,
            issuer: add.issuer.unwrap_or_default(),
            authorization_url: add.authorization_url.unwrap_or_default(),
            token_url: add.token_url.unwrap_or_default(),
            revocation_url: add.revocation_url.unwrap_or_default(),
            scopes: add.scope,
            resource: add.resource.unwrap_or_default(),
            authorization_parameters: add.parameter.into_iter().collect(),
            secret_in_body: add.secret_in_body,
            ..Default::default()
        }
    }
}

fn record(application: &Application) -> Value {
    json!({
        "id": application.id,
        "destinations": application.destinations,
        "client_id": application.client_id,
        "issuer": id_or_null(&application.issuer),
        "authorization_url": application.authorization_url,
        "token_url": application.token_url,
        "revocation_url": id_or_null(&application.revocation_url),
        "scopes": application.scopes,
        "resource": id_or_null(&application.resource),
        "authorization_parameters": application.authorization_parameters,
        "secret_in_body": application.secret_in_body,
        "automatic": !application.redirect_uri.is_empty(),
        "redirect_uri": id_or_null(&application.redirect_uri),
        "create_time": time(application.create_time),
        "update_time": time(application.update_time),
    })
}
