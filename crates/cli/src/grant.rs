//! Parses a run's grant from the command line, and prints one.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use custody_client::proto::journal::v1::{self as pb, Effect, ResourceKind};
use custody_records::{enum_values, resource_text};
use serde_json::{Value, json};

#[derive(Args)]
pub struct Grant {
    /// Something that the worker may use, besides reading and writing the chat. Repeat it for each.
    ///
    /// KIND is conversation, workspace, model_binding, operation, document, artifact, prompt, collection or agent. After
    /// the id come any of read, write, revision=N, digest=HEX and credential=ID. With no effect, it may be read or
    /// invoked. `workspace` alone is the chat's, to read and write. `library` has no id: it lets the worker search your
    /// documents, and with `library,read,write` also make artifacts. `memories:PROJECT_ID` is a project's memories, and
    /// `memories` your own. A worker reads only what everyone in its chat may read too, unless `disclose` follows the id.
    #[arg(long, value_name = "KIND:ID[,..]", value_parser = allowance)]
    allow: Vec<pb::Allowance>,
    /// From a run's creation to its deadline [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    lifetime: Option<Duration>,
    /// How many times a run can be claimed
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(i32).range(1..))]
    pub attempts: i32,
}

impl Grant {
    pub fn for_chat(&self, chat: Option<&str>) -> Result<pb::Grant> {
        let mut allowances = self.allow.clone();
        for resource in allowances
            .iter_mut()
            .filter_map(|one| one.resource.as_mut())
            .filter(|one| one.id.is_empty() && one.kind() == ResourceKind::Workspace)
        {
            resource.id = chat.context("`--allow workspace` needs --chat")?.to_owned();
        }
        let names = |one: &pb::Resource, chat: &str| {
            one.kind() == ResourceKind::Conversation && one.id.eq_ignore_ascii_case(chat)
        };
        if let Some(chat) =
            chat.filter(|chat| !allowances.iter().flat_map(|one| &one.resource).any(|one| names(one, chat)))
        {
            allowances.push(to_read_and_write(ResourceKind::Conversation, chat));
        }
        Ok(pb::Grant { allowances, lifetime: self.lifetime.map(TryInto::try_into).transpose()?, ..Default::default() })
    }
}

fn to_read_and_write(kind: ResourceKind, id: &str) -> pb::Allowance {
    let resource = Some(pb::Resource { kind: kind.into(), id: id.to_owned(), ..Default::default() });
    pb::Allowance { resource, effects: vec![Effect::Read.into(), Effect::Write.into()], ..Default::default() }
}

pub fn allowance(text: &str) -> Result<pb::Allowance, &'static str> {
    if text == "workspace" {
        return Ok(to_read_and_write(ResourceKind::Workspace, ""));
    }
    let mut parts = text.split(',').map(str::trim);
    let named = match parts.next() {
        Some(kind @ ("library" | "memories")) => Some((kind, "")),
        first => first.and_then(|first| first.split_once(':')).filter(|(_, id)| !id.is_empty()),
    };
    let (kind, id) = named.ok_or("write it like operation:ID,read")?;
    let kind =
        enum_values().find(|known: &ResourceKind| known.word() == kind).ok_or("no such kind; --help lists them")?;
    let mut resource = pb::Resource { kind: kind.into(), id: id.to_owned(), ..Default::default() };
    let mut allowance = pb::Allowance::default();
    for part in parts {
        match part.split_once('=') {
            Some(("revision", number)) => resource.revision = number.parse().map_err(|_| "a revision is a number")?,
            Some(("digest", text)) => resource.digest = digest(text)?.into(),
            Some(("credential", id)) => allowance.credential_id = id.to_owned(),
            None if part == "disclose" => allowance.disclose = true,
            _ => {
                let effect = enum_values().find(|known: &Effect| known.word() == part);
                allowance.push_effects(
                    effect
                        .ok_or("after the id come read, write, invoke, disclose, revision=, digest= or credential=")?,
                );
            }
        }
    }
    if allowance.effects.is_empty() {
        let invoked = matches!(kind, ResourceKind::ModelBinding | ResourceKind::Agent);
        allowance.push_effects(if invoked { Effect::Invoke } else { Effect::Read });
    }
    Ok(pb::Allowance { resource: Some(resource), ..allowance })
}

pub fn digest(text: &str) -> Result<[u8; 32], &'static str> {
    hex::FromHex::from_hex(text).map_err(|_| "a digest is 64 hexadecimal digits")
}

fn allowance_text(allowance: &pb::Allowance) -> String {
    let credential = (!allowance.credential_id.is_empty()).then(|| format!("credential={}", allowance.credential_id));
    let parts = allowance.resource.iter().map(resource_text).chain(allowance.effects().map(Effect::word));
    Vec::from_iter(parts.chain(credential).chain(allowance.disclose.then(|| "disclose".to_owned()))).join(",")
}

/// Returns the grant as JSON, or null if the response left it out.
pub fn record(grant: Option<&pb::Grant>) -> Value {
    grant.map_or(Value::Null, |grant| {
        json!({
            "id": grant.id,
            "allow": Vec::from_iter(grant.allowances.iter().map(allowance_text)),
            "lifetime_seconds": grant.lifetime.map(|lifetime| lifetime.seconds),
            "correlation_id": grant.correlation_id,
        })
    })
}

/// Returns the grant as text, with a line for each allowance.
pub fn lines(grant: Option<&pb::Grant>) -> String {
    grant.iter().flat_map(|grant| &grant.allowances).map(|one| format!("\nAllows {}", allowance_text(one))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allowance_prints_as_it_is_written() {
        let whole = format!("operation:7,revision=3,digest={},read,write,credential=9", "ab".repeat(32));
        for (written, printed) in [
            (&*whole, &*whole),
            ("document:7", "document:7,read"),
            ("agent:7", "agent:7,invoke"),
            ("library", "library,read"),
        ] {
            assert_eq!(allowance_text(&allowance(written).unwrap()), printed);
        }
        for wrong in ["tool:7", "agent", "agent:", "document:7,erase", "document:7,digest=ab", "document:7,revision=x"]
        {
            assert!(allowance(wrong).is_err(), "{wrong}");
        }
    }
}
