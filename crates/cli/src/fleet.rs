//! The commands that look after a local fleet.

use std::env;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use custody_client::Client;
use custody_local_fleet::{
    LocalFleet, Options, TENANT, Tools, install_minio, install_model, install_reranker, install_vault,
};
use serde_json::{Value, json};

use crate::{
    binding,
    output::{self, Output, spinner},
    target::{Target, shell_quoted},
};

#[derive(Args)]
pub struct Setup {
    /// Do without the embedding model, so that search is by keyword only
    #[arg(long)]
    no_model: bool,
    /// Another embedding model: a repository of Hugging Face that has it in ONNX, or a folder with model.onnx and
    /// tokenizer.json. A fleet keeps it
    #[arg(long, value_name = "NAME|DIR", conflicts_with = "no_model")]
    model: Option<String>,
    /// Add optional parts, separated by commas. A fleet keeps those that it has had
    #[arg(long, value_name = "PART", value_delimiter = ',')]
    with: Vec<Part>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// MinIO as the object store, instead of a folder
    S3,
    /// Vault, in which the broker keeps remembered credentials and bindings
    Vault,
}

impl Setup {
    pub async fn run(self, output: Output) -> Result<()> {
        output.result(&self.install().await?, "Everything that a local fleet needs is installed.")
    }

    async fn install(&self) -> Result<Value> {
        // The installer draws its own progress.
        let tools = Tools::install().await?;
        let minio =
            if self.with.contains(&Part::S3) { Some(install_minio().await?.display().to_string()) } else { None };
        let vault =
            if self.with.contains(&Part::Vault) { Some(install_vault().await?.display().to_string()) } else { None };
        let _spinner = spinner("Fetching the models");
        let mut models = [None, None];
        if !self.no_model {
            models = [install_model(self.model.as_deref()).await?, install_reranker().await?].map(Some);
        }
        let [model, reranker] = models;
        Ok(json!({ "programs": tools.bin(), "minio": minio, "vault": vault, "model": model, "reranker": reranker }))
    }
}

#[derive(Args)]
pub struct Up {
    #[command(flatten)]
    setup: Setup,
    /// Let the broker call this origin although it is cleartext or not public, such as http://localhost:11434. Repeat
    /// it for each. Together they replace those given before
    #[arg(long, value_name = "ORIGIN", value_parser = origin)]
    allow: Vec<String>,
    /// Give the tenant `local` a binding whose secret is in this command's environment, such as
    /// openai,https://api.openai.com/v1,OPENAI_API_KEY. It is a bearer token, unless a place such as header:x-api-key
    /// follows
    #[arg(long, value_name = "NAME,URL,VARIABLE[,PLACE]")]
    binding: Vec<String>,
}

fn origin(text: &str) -> Result<String, &'static str> {
    let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    Ok(url.ok_or("write it like http://localhost:11434")?.origin().ascii_serialization())
}

impl Up {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        ensure!(cfg!(feature = "services"), "this build embeds no services; install it with the feature `services`");
        let bindings = self.binding.iter().map(|text| binding::from_environment(text)).collect::<Result<Vec<_>>>()?;
        self.setup.install().await?;
        let mut options = Options::new(env::current_exe().context("cannot find this program's own path")?);
        options.model = !self.setup.no_model;
        options.chosen_model = self.setup.model;
        options.s3 = self.setup.with.contains(&Part::S3);
        options.vault = self.setup.with.contains(&Part::Vault);
        options.origins = self.allow;
        let starting = spinner("Starting the fleet");
        let fleet = LocalFleet::up(target.dir()?, options).await?;
        for (binding, secret) in bindings {
            let put =
                Client::connect(&fleet.config("operator"))?.operator().put_binding(TENANT, binding, Some(secret)).await;
            put.context("the fleet is up, but a --binding was refused")?;
        }
        drop(starting);

        print_processes(&fleet, output)?;
        let dir = fleet.dir().display();
        let env = target.suggest("env");
        output::note(&format!("The fleet in {dir} is ready. `{env}` prints the variables that point clients at it."));
        Ok(())
    }
}

pub async fn down(target: &Target, output: Output) -> Result<()> {
    let fleet = target.local_fleet()?;
    let stopping = spinner("Stopping the fleet");
    fleet.down().await?;
    drop(stopping);
    let dir = fleet.dir().display().to_string();
    output.result(&json!({ "dir": dir, "running": false }), &format!("The fleet is stopped. Its data stays in {dir}."))
}

pub fn status(target: &Target, output: Output) -> Result<()> {
    let fleet = target.local_fleet()?;
    let all_running = print_processes(&fleet, output)?;
    let dir = fleet.dir().display();
    let up = target.suggest("up");
    ensure!(all_running, "the fleet in {dir} has stopped processes; `{up}` starts them");
    Ok(())
}

/// Prints the fleet's processes, and returns whether all of them are running.
fn print_processes(fleet: &LocalFleet, output: Output) -> Result<bool> {
    let processes = fleet.status();
    let records = processes.iter().map(|one| {
        json!({
            "process": one.process.to_string(),
            "running": one.pid.is_some(),
            "pid": one.pid,
            "url": one.url,
            "log": fleet.log_path(one.process),
        })
    });
    output.table(&["process", "running", "pid", "url"], &records.collect::<Vec<_>>())?;
    Ok(processes.iter().all(|one| one.pid.is_some()))
}

pub fn env(target: &Target, output: Output) -> Result<()> {
    let variables = target.local_fleet()?.environment();
    if output.json {
        return output.result(&variables.into_iter().collect(), "");
    }
    variables.iter().try_for_each(|(name, value)| output::line(&format!("export {name}={}", shell_quoted(value))))
}
