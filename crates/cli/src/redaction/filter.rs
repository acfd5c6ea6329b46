//! `custody redact`: the fleet's redaction as a filter. Only a finding's bytes change.

use std::mem;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use custody_boundaries::Redactor;
use custody_client::proto::journal::v1::RedactionPolicy;
use custody_redact::{Counts, Filter, Policy};
use serde_json::json;
use tokio::io::AsyncReadExt;

use super::{Additions, Chosen, parse_kinds};
use crate::{
    input::Input,
    output::{self, Output},
    target::Target,
};

const READ_BYTES: usize = 256 << 10;

#[derive(Args)]
pub struct Redact {
    /// Read JSON Lines, and rewrite only the "text" field of each
    #[arg(long)]
    jsonl: bool,
    /// Print how many findings there were of each kind, on standard error
    #[arg(long)]
    counts: bool,
    #[command(flatten)]
    policy: PolicyFlags,
    /// UTF-8 text; - is standard input
    #[arg(default_value = "-")]
    file: Input,
}

#[derive(Args)]
struct PolicyFlags {
    /// The personal kinds to find: all, none, or a list of email, phone, ip, card, iban, ssn and path
    #[arg(long, value_name = "LIST", default_value = "all", value_parser = parse_kinds)]
    kinds: Chosen,
    /// Leave secrets and URL credentials, which are otherwise found whatever --kinds says
    #[arg(long)]
    waive_secrets: bool,
    /// Start from the tenant's policy at this boundary. It is fetched as the operator, and the text is not sent
    #[arg(long, value_name = "BOUNDARY", ignore_case = true, conflicts_with_all = ["kinds", "waive_secrets"])]
    tenant_policy: Option<Boundary>,
    #[command(flatten)]
    added: Additions,
    /// Make paths under this absolute folder relative to it; can be repeated
    #[arg(long, value_name = "DIR")]
    root: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Boundary {
    Authored,
    Derived,
    Provider,
}

impl PolicyFlags {
    fn compile(&self, tenants: Option<RedactionPolicy>) -> Result<Policy> {
        let authored = Some(self.kinds.0.clone());
        let secrets_waived = self.waive_secrets;
        let mut policy = tenants.unwrap_or(RedactionPolicy { authored, secrets_waived, ..Default::default() });
        self.added.add_to(&mut policy)?;
        let redactor = Redactor::compile(&policy)?.with_roots(&self.root)?;
        Ok(match self.tenant_policy {
            None | Some(Boundary::Authored) => redactor.authored.policy().clone(),
            Some(Boundary::Derived) => redactor.derived.policy().clone(),
            Some(Boundary::Provider) => redactor.provider.policy().clone(),
        })
    }
}

impl Redact {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let tenants = match self.policy.tenant_policy {
            Some(_) => Some(target.operator()?.inspect_redaction_policy(&target.tenant()).await?),
            None => None,
        };
        let policy = self.policy.compile(tenants)?;
        let counts = match (self.jsonl, output.json) {
            (true, _) => self.stream(Filter::text_fields(policy)).await?,
            (false, false) => self.stream(Filter::text(policy)).await?,
            (false, true) => self.print_record(&policy, output)?,
        };
        if self.counts {
            output::note(&if output.json { json!({ "counts": counts }).to_string() } else { table(&counts) });
        }
        Ok(())
    }

    async fn stream(&self, mut filter: Filter) -> Result<Counts> {
        let mut input = self.file.open().await?;
        let mut buffer = vec![0; READ_BYTES];
        let mut ready = String::new();
        let failure = || format!("cannot redact {}", self.file);
        loop {
            let length = input.read(&mut buffer).await.with_context(|| format!("cannot read {}", self.file))?;
            if length == 0 {
                let counts = filter.finish(&mut ready).with_context(failure)?;
                return output::raw(&ready).map(|()| counts);
            }
            let pushed = filter.push(&buffer[..length], &mut ready);
            output::raw(&mem::take(&mut ready))?;
            pushed.with_context(failure)?;
        }
    }

    /// Prints the result as JSON. One record holds the whole text, so this cannot stream.
    fn print_record(&self, policy: &Policy, output: Output) -> Result<Counts> {
        let redacted = policy.redact(&self.file.read()?);
        let findings: Vec<_> = redacted.spans().map(|span| span.name).collect();
        output.result(&json!({ "text": redacted.as_str(), "findings": findings }), "")?;
        let mut counts = Counts::new();
        findings.into_iter().for_each(|name| *counts.entry(name.to_owned()).or_default() += 1);
        Ok(counts)
    }
}

fn table(counts: &Counts) -> String {
    let rows: String = counts.iter().map(|(name, count)| format!("{count:>7} {name}\n")).collect();
    format!("{rows}{:>7} total", counts.values().sum::<u64>())
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    const TEXT: &str = "kim@example.com 203.0.113.7 PASSWORD=hunter2 EMP-7 /srv/app/main.rs";

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        policy: PolicyFlags,
    }

    fn redacted(flags: &str) -> Result<String> {
        let command = Command::try_parse_from(["redact"].into_iter().chain(flags.split_whitespace()))?;
        Ok(command.policy.compile(None)?.redact(TEXT).into_string().replace("REDACTED:", ""))
    }

    #[test]
    fn every_kind_goes_unless_the_flags_say_otherwise() -> Result<()> {
        assert_eq!(redacted("")?, "[email] [ip] PASSWORD=[secret] EMP-7 [path]");
        assert_eq!(redacted("--kinds none")?, TEXT.replace("hunter2", "[secret]"));
        assert_eq!(redacted("--kinds ip,card --waive-secrets")?, TEXT.replace("203.0.113.7", "[ip]"));
        assert_eq!(
            redacted("--pattern badge=EMP-[0-9]{1,6} --allow kim@example.com --root /srv/app")?,
            "kim@example.com [ip] PASSWORD=[secret] [badge] main.rs"
        );
        Ok(())
    }

    #[test]
    fn a_bad_flag_is_refused() {
        for flags in ["--kinds names", "--pattern EMP", "--pattern badge=(", "--root app"] {
            assert!(redacted(flags).is_err(), "{flags}");
        }
    }
}
