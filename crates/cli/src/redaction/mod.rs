//! `custody redaction`, and the flags that it shares with `custody redact`.

mod filter;
mod kept;
mod old_data;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use custody_client::proto::journal::v1::{self as pb, PersonalKinds, RedactionPattern, RedactionPolicy};
use custody_redact::Kind;
use serde_json::json;

use crate::{
    lifecycle::order,
    output::{Output, one_line},
    target::Target,
};

pub use filter::Redact;

#[derive(Subcommand)]
pub enum Command {
    /// Show the tenant's policy
    Show,
    /// Change it. What is stored already stays as it is
    #[command(arg_required_else_help = true)]
    Set(Change),
    /// Show or choose the personal kinds that a project, or your own memories, keep
    Keep(kept::Keep),
    /// Count what the policy finds in what was stored before it, and name the journal's records
    Preview {
        #[command(flatten)]
        second: Second,
    },
    /// Redact memories and the index again under the policy. Back up first
    Apply {
        #[command(flatten)]
        second: Second,
        /// How many memories or passages each audited batch examines
        #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(i32).range(1..))]
        batch: i32,
    },
    /// Let the tenant store the secrets that are pasted into its text, as the operator
    WaiveSecrets,
    /// End that waiver, as the operator
    EnforceSecrets,
}

/// A LIST of personal kinds is all, none, or some of email, phone, ip, card, iban, ssn and path.
#[derive(Args)]
pub struct Change {
    /// The kinds for messages, tool calls, titles, tasks and documents: all, none, or such as email,phone
    #[arg(long, value_name = "LIST", value_parser = parse_kinds)]
    authored: Option<Chosen>,
    /// The kinds for memories, summaries, notifications and projects' names
    #[arg(long, value_name = "LIST", value_parser = parse_kinds)]
    derived: Option<Chosen>,
    /// The kinds for text that is sent to an embedding provider
    #[arg(long, value_name = "LIST", value_parser = parse_kinds)]
    provider: Option<Chosen>,
    /// The kinds that a project's owner, or a member for their own memories, may choose to keep
    #[arg(long, value_name = "LIST", value_parser = parse_kinds)]
    keepable: Option<Chosen>,
    #[command(flatten)]
    added: Additions,
    /// Remove the pattern of this name; can be repeated
    #[arg(long, value_name = "NAME")]
    remove_pattern: Vec<String>,
    /// Remove an allowed value; can be repeated
    #[arg(long, value_name = "VALUE")]
    disallow: Vec<String>,
}

#[derive(Args)]
struct Additions {
    /// Also replace each match of REGEX with [REDACTED:NAME]; can be repeated
    #[arg(long, value_name = "NAME=REGEX")]
    pattern: Vec<String>,
    /// Leave a finding that is exactly VALUE; can be repeated
    #[arg(long, value_name = "VALUE")]
    allow: Vec<String>,
}

#[derive(Clone)]
struct Chosen(PersonalKinds);

fn parse_kinds(list: &str) -> Result<Chosen> {
    let list = list.trim().to_ascii_lowercase();
    let personal = Kind::PERSONAL.map(Kind::name);
    let names = match list.as_str() {
        "all" => personal.into(),
        "none" => Vec::new(),
        _ => Vec::from_iter(list.split(',').map(str::trim)),
    };
    ensure!(names.iter().all(|name| personal.contains(name)), "give all, none, or some of {}", personal.join(","));
    Ok(Chosen(PersonalKinds { kinds: names.into_iter().map(String::from).collect() }))
}

impl Additions {
    /// Adds these flags' settings to the policy. A pattern replaces one that the policy has under the same name.
    fn add_to(&self, policy: &mut RedactionPolicy) -> Result<()> {
        let given: Option<Vec<_>> = self.pattern.iter().map(|pattern| pattern.split_once('=')).collect();
        let given = given.context("write each --pattern as NAME=REGEX, such as 'badge=EMP-[0-9]{6}'")?;
        policy.patterns.retain(|kept| given.iter().all(|(name, _)| kept.name != *name));
        let pattern = |(name, regex): (&str, &str)| RedactionPattern { name: name.into(), expression: regex.into() };
        policy.patterns.extend(given.into_iter().map(pattern));
        policy.allowed_values.retain(|kept| !self.allow.contains(kept));
        policy.allowed_values.extend_from_slice(&self.allow);
        Ok(())
    }
}

impl Change {
    fn make(self, mut policy: RedactionPolicy) -> Result<RedactionPolicy> {
        for name in &self.remove_pattern {
            let at = policy.patterns.iter().position(|pattern| pattern.name == *name);
            policy.patterns.remove(at.with_context(|| format!("the policy has no pattern named {}", one_line(name)))?);
        }
        let is_allowed = self.disallow.iter().all(|value| policy.allowed_values.contains(value));
        ensure!(is_allowed, "a --disallow value is not an allowed one; `custody redaction show` lists them");
        policy.allowed_values.retain(|value| !self.disallow.contains(value));
        self.added.add_to(&mut policy)?;
        let or = |chosen: Option<Chosen>, before| chosen.map(|chosen| chosen.0).or(before);
        Ok(RedactionPolicy {
            authored: or(self.authored, policy.authored),
            derived: or(self.derived, policy.derived),
            provider: or(self.provider, policy.provider),
            keepable: or(self.keepable, policy.keepable),
            ..policy
        })
    }
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let policy = match self {
            Self::Show => target.member()?.get_redaction_policy().await?,
            Self::Set(change) => {
                let caller = target.member()?;
                caller.update_redaction_policy(change.make(caller.get_redaction_policy().await?)?).await?
            }
            Self::Keep(keep) => return keep.run(target, output).await,
            Self::Preview { second: Second { propose: true } } => return propose(target, false, output).await,
            Self::Apply { second: Second { propose: true }, .. } => return propose(target, true, output).await,
            Self::Preview { .. } => return old_data::preview(&target.member()?, output).await,
            Self::Apply { batch, .. } => return old_data::apply(&target.member()?, batch, output).await,
            Self::WaiveSecrets => target.operator()?.set_secrets_waiver(&target.tenant(), true).await?,
            Self::EnforceSecrets => target.operator()?.set_secrets_waiver(&target.tenant(), false).await?,
        };
        show(policy, output)
    }
}

fn list(kinds: &[String]) -> String {
    if kinds.is_empty() { "none".to_owned() } else { kinds.join(",") }
}

fn show(policy: RedactionPolicy, output: Output) -> Result<()> {
    let RedactionPolicy { revision, authored, derived, provider, patterns, allowed_values, secrets_waived, keepable } =
        policy;
    let [authored, derived, provider, keepable] =
        [authored, derived, provider, keepable].map(|kinds| kinds.unwrap_or_default().kinds);
    let mut rows = vec![
        ("revision", revision.to_string()),
        ("secrets", if secrets_waived { "waived, and so stored" } else { "redacted" }.to_owned()),
        ("authored", list(&authored)),
        ("derived", list(&derived)),
        ("provider", list(&provider)),
        ("keepable", list(&keepable)),
    ];
    rows.extend(patterns.iter().map(|pattern| ("pattern", format!("{}={}", pattern.name, pattern.expression))));
    rows.extend(allowed_values.iter().map(|value| ("allowed", value.clone())));
    let text = Vec::from_iter(rows.iter().map(|(name, value)| format!("{name:<10}{}", one_line(value)))).join("\n");
    let patterns = Vec::from_iter(patterns.iter().map(|one| json!({ "name": one.name, "expression": one.expression })));
    let record = json!({
        "revision": revision, "secrets_waived": secrets_waived, "authored": authored, "derived": derived,
        "provider": provider, "keepable": keepable, "patterns": patterns, "allowed_values": allowed_values,
    });
    output.result(&record, &text)
}

#[derive(Args)]
pub struct Second {
    /// Ask a second person to allow it, as a policy with its own patterns or allowed values needs, and print the order's id
    #[arg(long)]
    propose: bool,
}

async fn propose(target: &Target, apply: bool, output: Output) -> Result<()> {
    let caller = target.member()?;
    let scan = pb::PatternScan { revision: caller.get_redaction_policy().await?.revision, apply };
    order::propose(&caller.governance(), pb::change::Change::PatternScan(scan), output).await
}
