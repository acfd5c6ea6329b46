//! `custody credential connect`: plays the gateway's part in a consent, from a terminal.

use std::{collections::HashMap, time::SystemTime};

use anyhow::{Context, Result, bail, ensure};
use axum::{Router, http::StatusCode, http::Uri};
use clap::Args;
use custody_client::{
    Member,
    proto::credential_broker::v1::{
        Credential, FinishConnectionRequest, StartConnectionRequest, start_connection_request::Account,
    },
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    net::TcpListener,
    sync::mpsc,
};
use url::{Url, form_urlencoded};

use crate::output::{self, one_line};

#[derive(Args)]
pub struct Connect {
    /// The source's id
    source: String,
    /// A further scope to ask for. Repeat it for each
    #[arg(long)]
    scope: Vec<String>,
    /// Where the issuer sends your browser back. An administrator's application must list it at the issuer
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:8765/callback")]
    redirect: String,
    /// Read the address that your browser ends at from standard input, as when it runs on another machine
    #[arg(long)]
    paste: bool,
    /// Add a further account, and do not renew the connection that you have
    #[arg(long)]
    another: bool,
    /// The connection to renew, if you have several to this source
    #[arg(long, value_name = "ID", conflicts_with = "another")]
    credential: Option<String>,
    /// What to call it in lists
    #[arg(long, default_value = "", hide_default_value = true)]
    name: String,
}

/// The parameters with which the browser came back.
type Answer = HashMap<String, String>;

fn parameters(query: Option<&str>) -> Answer {
    form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect()
}

impl Connect {
    pub async fn run(self, caller: &Member) -> Result<Credential> {
        let redirect = Url::parse(&self.redirect).context("--redirect must be a URL")?;
        ensure!(self.paste || redirect.scheme() == "http", "this command can listen only for http://; add --paste");
        let request = StartConnectionRequest {
            source_id: self.source,
            redirect_uri: self.redirect.clone(),
            scopes: self.scope,
            account: self.credential.map(Account::CredentialId).or(self.another.then_some(Account::Another(true))),
        };
        // The broker refuses an http:// redirect that is not on loopback, so the command listens nowhere else.
        let started = caller.start_connection(request).await?;
        let listener = if self.paste { None } else { Some(listen(&redirect).await?) };
        output::note(&format!("Open this page, and agree:\n\n{}\n", started.authorization_url));

        let expiry = SystemTime::try_from(started.expire_time.unwrap_or_default())?;
        let answer = async {
            match listener {
                Some(listener) => await_browser(listener, &started.state).await,
                None => read_pasted().await,
            }
        };
        let answer = tokio::time::timeout(expiry.duration_since(SystemTime::now()).unwrap_or_default(), answer).await;
        let mut answer = answer.context("the consent page has expired; run the command again")??;
        if let Some(error) = answer.get("error") {
            let detail = answer.get("error_description").map(|text| format!(": {text}")).unwrap_or_default();
            bail!("the issuer gave no consent ({})", one_line(&format!("{error}{detail}")));
        }
        let mut take = |name| answer.remove(name).unwrap_or_default();
        let request = FinishConnectionRequest {
            request_id: String::new(),
            state: take("state"),
            code: Some(take("code").into()),
            issuer: take("iss"),
            redirect_uri: self.redirect,
            name: self.name,
        };
        ensure!(request.state == started.state, "that address is not from this consent; run the command again");
        Ok(caller.finish_connection(request).await?)
    }
}

async fn listen(redirect: &Url) -> Result<TcpListener> {
    let addresses = redirect.socket_addrs(|| None)?;
    let listener = TcpListener::bind(&addresses[..]).await;
    listener.with_context(|| format!("cannot listen at {redirect}; --redirect chooses another port"))
}

/// Serves the redirect until a request comes with this consent's state. Any page may make the browser send others.
async fn await_browser(listener: TcpListener, state: &str) -> Result<Answer> {
    let (sender, mut answers) = mpsc::channel(1);
    let state = state.to_owned();
    let routes = Router::new().fallback(move |uri: Uri| async move {
        let answer = parameters(uri.query());
        if answer.get("state") != Some(&state) {
            return (StatusCode::BAD_REQUEST, "This is not the consent that the terminal waits for.");
        }
        drop(sender.try_send(answer));
        (StatusCode::OK, "You can close this page. The terminal says whether you are connected.")
    });
    // The server goes on until the command ends, so that the browser gets its page.
    tokio::spawn(axum::serve(listener, routes).into_future());
    answers.recv().await.context("the redirect's listener stopped")
}

async fn read_pasted() -> Result<Answer> {
    output::note("Then paste the address that your browser ends at, even if that page does not load:");
    let mut lines = BufReader::new(tokio::io::stdin().take(64 << 10)).lines();
    while let Some(line) = lines.next_line().await.context("cannot read standard input")? {
        let line = line.trim_start_matches('\u{feff}').trim();
        if !line.is_empty() {
            return Ok(parameters(Url::parse(line).context("that is not a whole address")?.query()));
        }
    }
    bail!("no address was pasted")
}
