//! Reads a secret from a prompt or from standard input. No option takes one, since arguments are seen by other
//! processes and kept in shells' histories.

use std::{
    io::{self, IsTerminal, Read},
    path::PathBuf,
};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use custody_client::proto::credential_broker::v1::{self as pb, KeyPlace, SecretKind, SecretText, secret::Kind};

use crate::input::Input;

const INPUT_BYTES: u64 = 64 << 10;

#[derive(Args)]
#[command(next_help_heading = "The secret, whose values come from a prompt or from lines of standard input")]
pub struct SecretOptions {
    /// What it is [default: bearer]
    #[arg(long, value_enum)]
    kind: Option<Form>,
    /// For api_key: where it goes, such as header:X-Api-Key, query:key or cookie:session [default: as the document says]
    #[arg(long = "in", value_name = "PLACE:NAME", value_parser = place)]
    place: Option<(KeyPlace, String)>,
    /// A further key that is sent too, and where it goes. Repeat it for each. Their values come last
    #[arg(long, value_name = "PLACE:NAME", value_parser = place)]
    further_key: Vec<(KeyPlace, String)>,
    /// For OAuth: where tokens come from
    #[arg(long, value_name = "URL", requires = "client_id", required_if_eq_any = [("kind", "oauth_client"), ("kind", "oauth_refresh")])]
    token_url: Option<String>,
    /// For OAuth
    #[arg(long, value_name = "ID", requires = "token_url")]
    client_id: Option<String>,
    /// For OAuth. Repeat it for each
    #[arg(long, requires = "token_url")]
    scope: Vec<String>,
    /// For oauth_client, if the provider wants one
    #[arg(long, requires = "token_url")]
    audience: Option<String>,
    /// For OAuth: the resource to ask tokens for, if the provider wants one
    #[arg(long, value_name = "URI", requires = "token_url")]
    resource: Option<String>,
    /// For OAuth: send the client's secret in the form, and not by the Basic scheme
    #[arg(long, requires = "token_url")]
    secret_in_body: bool,
    /// For OAuth: bind the tokens to a key that the broker makes
    #[arg(long, requires = "token_url")]
    dpop: bool,
    /// For client_certificate: a PEM file of the certificate and its chain
    #[arg(long, value_name = "FILE", required_if_eq("kind", "client_certificate"))]
    chain: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Form {
    /// A token
    Bearer,
    /// A user name, and then a password
    Basic,
    /// A key
    ApiKey,
    /// A client's secret
    OauthClient,
    /// A refresh token, and then the client's secret if it has one
    OauthRefresh,
    /// A PEM key, which must come from standard input
    ClientCertificate,
}

pub fn place(text: &str) -> Result<(KeyPlace, String), &'static str> {
    let parts = text.split_once(':').filter(|(_, name)| !name.is_empty());
    let place = parts.and_then(|(place, name)| {
        Some((KeyPlace::from_str_name(&format!("KEY_PLACE_{}", place.to_uppercase()))?, name.to_owned()))
    });
    place.ok_or("write it like header:X-Api-Key, query:key or cookie:session")
}

pub fn api_key(key: SecretText, place: Option<(KeyPlace, String)>) -> Kind {
    let (place, name) = place.unwrap_or_default();
    Kind::ApiKey(pb::ApiKey { key: Some(key), place: place.into(), name })
}

pub fn kind_word(kind: SecretKind) -> Option<String> {
    (kind != SecretKind::Unspecified).then(|| kind.word())
}

impl SecretOptions {
    pub fn names_a_kind(&self) -> bool {
        self.kind.is_some()
    }

    fn form(&self) -> Form {
        self.kind.unwrap_or(Form::Bearer)
    }

    /// Reads the secret. The prompt names `destination`, which is where the secret will be sent.
    pub fn read(&self, destination: &str) -> Result<pb::Secret> {
        let is_oauth = matches!(self.form(), Form::OauthClient | Form::OauthRefresh);
        ensure!(self.place.is_none() || self.form() == Form::ApiKey, "--in needs --kind api_key");
        ensure!(self.token_url.is_none() || is_oauth, "--token-url needs --kind oauth_client or oauth_refresh");
        ensure!(
            self.chain.is_none() || self.form() == Form::ClientCertificate,
            "--chain needs --kind client_certificate"
        );
        let oauth = |client_secret, refresh_token| {
            Kind::Oauth(pb::OAuth {
                token_url: self.token_url.clone().unwrap_or_default(),
                client_id: self.client_id.clone().unwrap_or_default(),
                client_secret,
                refresh_token,
                scopes: self.scope.clone(),
                audience: self.audience.clone().unwrap_or_default(),
                resource: self.resource.clone().unwrap_or_default(),
                secret_in_body: self.secret_in_body,
                dpop: self.dpop,
                ..Default::default()
            })
        };
        let own: &[&str] = match self.form() {
            Form::Bearer => &["Token"],
            Form::ApiKey => &["Key"],
            Form::OauthClient => &["Client secret"],
            Form::OauthRefresh => &["Refresh token", "Client secret, if any,"],
            Form::Basic => &["User name", "Password"],
            Form::ClientCertificate => &[],
        };
        ensure!(!own.is_empty() || self.further_key.is_empty(), "--further-key cannot go with a client certificate");
        let names = Vec::from_iter(own.iter().copied().chain(self.further_key.iter().map(|(_, name)| name.as_str())));
        let values = if names.is_empty() { Vec::new() } else { values(destination, &names)? };
        let further = self.further_key.iter().zip(&values[own.len()..]).map(|((place, name), key)| {
            ensure!(
                !key.value.is_empty(),
                "standard input has too few lines; give one for each of {}",
                names.join(", ")
            );
            Ok(pb::ApiKey { key: Some(trimmed(key)), place: (*place).into(), name: name.clone() })
        });
        let further_keys = further.collect::<Result<_>>()?;
        let kind = match self.form() {
            Form::Bearer => Kind::Bearer(trimmed(&values[0])),
            Form::ApiKey => api_key(trimmed(&values[0]), self.place.clone()),
            Form::OauthClient => oauth(Some(trimmed(&values[0])), None),
            Form::OauthRefresh => oauth(Some(trimmed(&values[1])), Some(trimmed(&values[0]))),
            Form::Basic => {
                Kind::Basic(pb::Basic { username: Some(values[0].clone()), password: Some(values[1].clone()) })
            }
            Form::ClientCertificate => {
                ensure!(!io::stdin().is_terminal(), "give the PEM key on standard input, such as with `< client.key`");
                let chain = Input::from(self.chain.clone().unwrap_or_default().into_os_string()).read()?;
                let chain = chain.trim_start_matches('\u{feff}').to_owned();
                Kind::ClientCertificate(pb::ClientCertificate { chain, key: Some(piped()?) })
            }
        };
        Ok(pb::Secret { kind: Some(kind), further_keys })
    }
}

/// Reads one token. The prompt calls it `name`, and says what it is for.
pub fn one(name: &str, purpose: &str) -> Result<SecretText> {
    Ok(trimmed(&values(purpose, &[name])?[0]))
}

/// Trims a token, since none starts or ends with a space. A password may, so passwords are not trimmed.
fn trimmed(value: &SecretText) -> SecretText {
    value.value.trim().into()
}

/// Reads one value for each of `names`, from prompts or from the lines of standard input. Only the first is required.
fn values(destination: &str, names: &[&str]) -> Result<Vec<SecretText>> {
    let mut values = vec![SecretText::default(); names.len()];
    if io::stdin().is_terminal() {
        for (value, name) in values.iter_mut().zip(names) {
            *value = rpassword::prompt_password(format!("{name} for {destination}: "))
                .context("cannot read from the terminal")?
                .into();
        }
    } else {
        let text = piped()?;
        let mut lines = text.value.split(['\n', '\r']).filter(|line| !line.trim().is_empty());
        values.iter_mut().zip(&mut lines).for_each(|(value, line)| *value = line.into());
        if lines.next().is_some() {
            bail!(
                "standard input has more lines than this kind of secret has values, which is {}; --kind chooses another",
                names.len()
            );
        }
    }
    ensure!(!values[0].value.is_empty(), "no secret was given; type it at the prompt, or give it on standard input");
    Ok(values)
}

fn piped() -> Result<SecretText> {
    // Allocate the whole buffer at once. Growing it would leave copies of the secret in freed memory.
    let mut text = SecretText::from(String::with_capacity(INPUT_BYTES as usize + 1));
    let length = io::stdin()
        .take(INPUT_BYTES + 1)
        .read_to_string(&mut text.value)
        .context("cannot read standard input, which must be UTF-8")?;
    ensure!(length as u64 <= INPUT_BYTES, "standard input is over 64 KiB, which no secret is");
    Ok(text.value.trim_start_matches('\u{feff}').into())
}
