//! Agent rules: storing them, and resolving which of them apply in a project or a conversation.

use std::{cmp::Reverse, collections::HashSet};

use chrono::{DateTime, Utc};
use custody_proto::{
    journal::v1::{self as pb, agent_rule_scope, agent_rule_service_server::AgentRuleService},
    timestamp,
};
use custody_runtime::{
    Error, Reply, Result,
    call::caller::{Caller, Principal},
    input::{
        ids::{ConversationId, MemberId, ProjectId},
        redaction::{Derived, Redacted, rooted},
        text::{self, Label},
    },
    record::{
        audit::{Action, Actor, Event, Resource},
        ledger::Kind,
    },
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};
use tonic::{Request, Response};
use uuid::Uuid;

use crate::{
    Journal,
    access::{self, Permit, Read, agent_rule::RuleScope, log::LogReader},
    model::{
        acts,
        agent_rule::{Scope, level},
    },
};

const TEXT_BYTES: usize = 2048;
const MOST_IN_A_SCOPE: i64 = 100;

fn parse_scope(field: &str, given: &Option<pb::AgentRuleScope>) -> Result<Scope> {
    match given.as_ref().and_then(|given| given.scope.as_ref()) {
        Some(agent_rule_scope::Scope::Tenant(true)) => Ok(Scope::Tenant),
        Some(agent_rule_scope::Scope::ProjectId(id)) => ProjectId::parse(field, id).map(Scope::Project),
        Some(agent_rule_scope::Scope::ConversationId(id)) => ConversationId::parse(field, id).map(Scope::Conversation),
        _ => Err(Error::invalid(field, "is required: tenant, a project_id or a conversation_id")),
    }
}

/// Makes the audit event for a change to an agent rule. The event for a project's rule names no member, since the trail
/// must not show who is in a project.
fn event(scope: Scope, tx: &Tx, member: MemberId, action: Action) -> Event {
    match scope {
        Scope::Tenant => Event::new(tx, Actor::Member(member), action, Resource::Tenant),
        Scope::Project(id) => Event::new(tx, Actor::Participant, action, Resource::Project(id)),
        Scope::Conversation(id) => Event::new(tx, Actor::Member(member), action, Resource::Conversation(id)),
    }
}

struct Row {
    level: i32,
    scope_id: Uuid,
    name: String,
    text: String,
    priority: i32,
    fixed: bool,
    update_time: DateTime<Utc>,
}

impl From<Row> for pb::AgentRule {
    fn from(Row { level, scope_id, name, text, priority, fixed, update_time }: Row) -> Self {
        let scope = Some(match level {
            level::TENANT => agent_rule_scope::Scope::Tenant(true),
            level::PROJECT => agent_rule_scope::Scope::ProjectId(scope_id.to_string()),
            _ => agent_rule_scope::Scope::ConversationId(scope_id.to_string()),
        });
        let scope = Some(pb::AgentRuleScope { scope });
        let update_time = Some(timestamp(update_time));
        Self { scope, name, text, priority, fixed, update_time }
    }
}

async fn load(tx: &mut Tx, scopes: &[Uuid], name: Option<&str>) -> Result<Vec<Row>> {
    let rows = sql::query_as!(
        Row,
        "SELECT level, scope_id, name, text, priority, fixed, update_time FROM journal.agent_rules
         WHERE tenant_id = $1 AND scope_id = ANY ($2) AND name = coalesce($3, name)",
        tx.tenant(),
        scopes,
        name,
    );
    Ok(rows.fetch_all(&mut **tx).await?)
}

async fn find(tx: &mut Tx, scope: Scope, name: &str) -> Result<Option<pb::AgentRule>> {
    Ok(load(tx, &[scope.id(tx)], Some(name)).await?.pop().map(Into::into))
}

/// Deletes an agent rule, and returns its text and its author if it existed.
async fn remove(tx: &mut Tx, scope: Scope, name: &str) -> Result<Option<(String, Option<Uuid>)>> {
    let removed = sql::query!(
        "DELETE FROM journal.agent_rules WHERE tenant_id = $1 AND scope_id = $2 AND name = $3 RETURNING text, author_id",
        tx.tenant(),
        scope.id(tx),
        name,
    );
    Ok(removed.fetch_optional(&mut **tx).await?.map(|row| (row.text, row.author_id)))
}

/// Returns the agent rules that apply to the reader, and those that they override.
pub async fn resolve(permit: &mut Permit<LogReader, Read>) -> Result<pb::ResolveAgentRulesResponse> {
    let (tx, reader) = permit.parts();
    let named = [reader.project.as_ref().map(|project| project.id), reader.room.map(|room| room.0)];
    let scopes = Vec::from_iter(named.into_iter().flatten().chain([tx.tenant().0]));
    let mut rows = load(tx, &scopes, None).await?;
    // The first agent rule of each name wins. Fixed ones sort first, from the widest scope, and then the others, from
    // the narrowest.
    rows.sort_by_key(|row| if row.fixed { (0, row.level) } else { (1, -row.level) });
    let mut seen = HashSet::new();
    let (rules, overridden): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| seen.insert(row.name.clone()));
    let [rules, overridden] = [rules, overridden].map(|mut rows| {
        rows.sort_by_cached_key(|row| (Reverse(row.priority), row.level, row.name.clone()));
        rows.into_iter().map(Into::into).collect()
    });
    Ok(pb::ResolveAgentRulesResponse { rules, overridden })
}

#[tonic::async_trait]
impl AgentRuleService for Journal {
    async fn put_agent_rule(&self, request: Request<pb::PutAgentRuleRequest>) -> Reply<pb::PutAgentRuleResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let mut rule = request.rule.unwrap_or_default();
        let redactor = self.redactors.current(&caller.tenant).await?;
        let scope = parse_scope("rule.scope", &rule.scope)?;
        let name = text::label(&redactor.derived, "rule.name", &rule.name)?;
        rule.name = name.as_str().to_owned();
        if rule.text.trim().is_empty() || rule.text.len() > TEXT_BYTES || rule.text.contains('\0') {
            return Err(Error::invalid("rule.text", "must be from 1 byte to 2 KiB, with no NUL").into());
        }
        if !(-1000..=1000).contains(&rule.priority) {
            return Err(Error::invalid("rule.priority", "must be from -1,000 to 1,000").into());
        }
        let permit =
            access::agent_rule::write(&self.tenants, &caller, (scope, &rule.name), rule.fixed, Action::AgentRulePut)
                .await?;
        let text = rooted(&redactor, &permit.roots)?.keeping(&permit.kept_kinds).derived.redact(rule.text.trim());
        rule.text = text.as_str().to_owned();
        let attempt = Attempt::new("PutAgentRule", &request.request_id, &rule)?;
        let new = NewRule { name, text, priority: rule.priority, fixed: rule.fixed };
        let answer = async |tx: &mut Tx, _: &RuleScope, _| find(tx, scope, &rule.name).await;
        let stored = permit.once_then(attempt, async |tx, scope| put(tx, scope, &new).await, answer).await?;
        Ok(Response::new(pb::PutAgentRuleResponse { rule: stored.or(Some(rule)) }))
    }

    async fn delete_agent_rule(
        &self,
        request: Request<pb::DeleteAgentRuleRequest>,
    ) -> Reply<pb::DeleteAgentRuleResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let scope = parse_scope("scope", &request.scope)?;
        let name = text::label_key("name", &request.name)?;
        let attempt = Attempt::of(&request)?;
        let permit =
            access::agent_rule::write(&self.tenants, &caller, (scope, &name), false, Action::AgentRuleDelete).await?;
        let made = permit.once(attempt, async |tx, scope| delete(tx, scope, &name).await).await?;
        let deleted = made.number != Made::NOTHING.number;
        Ok(Response::new(pb::DeleteAgentRuleResponse { deleted }))
    }

    async fn resolve_agent_rules(
        &self,
        request: Request<pb::ResolveAgentRulesRequest>,
    ) -> Reply<pb::ResolveAgentRulesResponse> {
        let caller = Principal::of(&request)?;
        let request = request.into_inner();
        let project = ProjectId::parse_optional("project_id", &request.project_id)?;
        let room = ConversationId::parse_optional("conversation_id", &request.conversation_id)?;
        Ok(Response::new(resolve(&mut access::log::read(&self.tenants, &caller, project, room).await?).await?))
    }
}

struct NewRule {
    name: Label<Derived>,
    text: Redacted<Derived>,
    priority: i32,
    fixed: bool,
}

async fn put(tx: &mut Tx, &RuleScope { member, scope, .. }: &RuleScope, rule: &NewRule) -> Result<Done> {
    // An agent rule's author is whoever wrote its text, so a change that keeps the text keeps the author.
    let same_words = remove(tx, scope, rule.name.as_str()).await?.filter(|(text, _)| text == rule.text.as_str());
    let author = same_words.and_then(|(_, author)| author).unwrap_or(member.into());

    let made = sql::query!(
        "INSERT INTO journal.agent_rules (level, scope_id, name, text, priority, fixed, author_id, rules_version)
         SELECT $2, $3, $4, $5, $6, $7, $8, $9
         WHERE (SELECT count(*) FROM journal.agent_rules WHERE tenant_id = $1 AND scope_id = $3) < $10",
        tx.tenant(),
        scope.level(),
        scope.id(tx),
        rule.name.as_str(),
        rule.text.as_str(),
        rule.priority,
        rule.fixed,
        (scope.level() != level::TENANT).then_some(author),
        rule.text.rules_version(),
        MOST_IN_A_SCOPE,
    );
    if made.execute(&mut **tx).await?.rows_affected() == 0 {
        return Err(custody_runtime::input::limits::full(
            "this scope has 100 rules; delete or merge some",
            MOST_IN_A_SCOPE,
        ));
    }
    Ok(Done::with(event(scope, tx, member, Action::AgentRulePut)))
}

async fn delete(tx: &mut Tx, &RuleScope { member, scope, .. }: &RuleScope, name: &str) -> Result<Done> {
    if remove(tx, scope, name).await?.is_none() {
        return Ok(Made::NOTHING.into());
    }
    acts::named_deletion(Kind::AgentRuleDeletion, scope.id(tx), name).record(tx).await?;
    Ok(Done::with(event(scope, tx, member, Action::AgentRuleDelete)))
}
