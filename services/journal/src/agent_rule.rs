//! Rules for agents, and which of them apply where.

use std::{cmp::Reverse, collections::HashSet};

use chrono::{DateTime, Utc};
use custody_proto::{
    journal::v1::{self as pb, agent_rule_scope, agent_rule_service_server::AgentRuleService},
    timestamp,
};
use custody_runtime::{
    Error, Reply, Result,
    audit::{Action, Actor, Event, Resource},
    caller::{Caller, Principal},
    ids::{self, ConversationId, MemberId, ProjectId},
    ledger::Kind,
    redaction::rooted,
    store::{
        Tx,
        requests::{Attempt, Made},
    },
    text,
};
use tonic::{Request, Response};
use uuid::Uuid;

use crate::{
    Journal,
    access::log::{self, Reader, RulePermit},
    restore,
};

const TEXT_BYTES: usize = 2048;
const MOST_IN_A_SCOPE: i64 = 100;

#[derive(Clone, Copy)]
pub enum Scope {
    Tenant,
    Project(ProjectId),
    Conversation(ConversationId),
}

impl Scope {
    fn parse(field: &str, given: &Option<pb::AgentRuleScope>) -> Result<Self> {
        match given.as_ref().and_then(|given| given.scope.as_ref()) {
            Some(agent_rule_scope::Scope::Tenant(true)) => Ok(Self::Tenant),
            Some(agent_rule_scope::Scope::ProjectId(id)) => ProjectId::parse(field, id).map(Self::Project),
            Some(agent_rule_scope::Scope::ConversationId(id)) => {
                ConversationId::parse(field, id).map(Self::Conversation)
            }
            _ => Err(Error::invalid(field, "is required: tenant, a project_id or a conversation_id")),
        }
    }

    /// The columns `level` and `scope_id`.
    fn key(self, tx: &Tx) -> (i32, Uuid) {
        match self {
            Self::Tenant => (1, tx.tenant().0),
            Self::Project(id) => (2, id.0),
            Self::Conversation(id) => (3, id.0),
        }
    }

    /// The trail must not show who is in a project.
    fn event(self, tx: &Tx, member: MemberId, action: Action) -> Event {
        match self {
            Self::Tenant => Event::new(tx, Actor::Member(member), action, Resource::Tenant),
            Self::Project(id) => Event::new(tx, Actor::Participant, action, Resource::Project(id)),
            Self::Conversation(id) => Event::new(tx, Actor::Member(member), action, Resource::Conversation(id)),
        }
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
            1 => agent_rule_scope::Scope::Tenant(true),
            2 => agent_rule_scope::Scope::ProjectId(scope_id.to_string()),
            _ => agent_rule_scope::Scope::ConversationId(scope_id.to_string()),
        });
        let (scope, update_time) = (Some(pb::AgentRuleScope { scope }), Some(timestamp(update_time)));
        Self { scope, name, text, priority, fixed, update_time }
    }
}

async fn load(tx: &mut Tx, scopes: &[Uuid], name: Option<&str>) -> Result<Vec<Row>> {
    let rows = sqlx::query_as!(
        Row,
        "SELECT level, scope_id, name, text, priority, fixed, update_time FROM journal.agent_rules
         WHERE tenant_id = $1 AND scope_id = ANY ($2) AND name = coalesce($3, name)",
        tx.tenant().0,
        scopes,
        name,
    );
    Ok(rows.fetch_all(&mut **tx).await?)
}

pub async fn find(tx: &mut Tx, scope: Scope, name: &str) -> Result<Option<pb::AgentRule>> {
    Ok(load(tx, &[scope.key(tx).1], Some(name)).await?.pop().map(Into::into))
}

/// Returns the rule's text and its author.
async fn remove(tx: &mut Tx, scope: Scope, name: &str) -> Result<Option<(String, Option<Uuid>)>> {
    let removed = sqlx::query!(
        "DELETE FROM journal.agent_rules WHERE tenant_id = $1 AND scope_id = $2 AND name = $3 RETURNING text, author_id",
        tx.tenant().0,
        scope.key(tx).1,
        name,
    );
    Ok(removed.fetch_optional(&mut **tx).await?.map(|row| (row.text, row.author_id)))
}

pub async fn resolve(reader: &mut Reader) -> Result<pb::ResolveAgentRulesResponse> {
    let named = [reader.project.as_ref().map(|project| project.id), reader.room.map(|room| room.0)];
    let scopes = Vec::from_iter(named.into_iter().flatten().chain([reader.tx().tenant().0]));
    let mut rows = load(reader.tx(), &scopes, None).await?;
    // The first of each name wins: the fixed ones from the widest, and then the others from the narrowest.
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
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let (mut rule, rules) = (request.rule.unwrap_or_default(), self.rules(&caller.tenant).await?);
        let scope = Scope::parse("rule.scope", &rule.scope)?;
        rule.name = text::label(&rules.derived, "rule.name", &rule.name)?;
        if rule.text.trim().is_empty() || rule.text.len() > TEXT_BYTES || rule.text.contains('\0') {
            return Err(Error::invalid("rule.text", "must be from 1 byte to 2 KiB, with no NUL").into());
        }
        if !(-1000..=1000).contains(&rule.priority) {
            return Err(Error::invalid("rule.priority", "must be from -1,000 to 1,000").into());
        }
        let RulePermit { mut tx, member, roots } =
            log::rule(self, &caller, (scope, &rule.name), rule.fixed, Action::AgentRulePut).await?;
        let text = rooted(&rules, &roots)?.derived.redact(rule.text.trim());
        rule.text = text.as_str().to_owned();
        let attempt = Attempt::new("PutAgentRule", &request.request_id, &rule)?;
        if attempt.earlier(&mut tx, member.0).await?.is_none() {
            insert(&mut tx, scope, member, &rule, text.rules_version()).await?;
            scope.event(&tx, member, Action::AgentRulePut).record(&mut tx).await?;
            attempt.record(&mut tx, member.0, Made::default()).await?;
        }
        let stored = find(&mut tx, scope, &rule.name).await?;
        tx.commit().await?;
        Ok(Response::new(pb::PutAgentRuleResponse { rule: stored.or(Some(rule)) }))
    }

    async fn delete_agent_rule(
        &self,
        request: Request<pb::DeleteAgentRuleRequest>,
    ) -> Reply<pb::DeleteAgentRuleResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let (scope, name) = (Scope::parse("scope", &request.scope)?, text::label_key("name", &request.name)?);
        let attempt = Attempt::new("DeleteAgentRule", &request.request_id, &request)?;
        let RulePermit { mut tx, member, .. } =
            log::rule(self, &caller, (scope, &name), false, Action::AgentRuleDelete).await?;
        if let Some(made) = attempt.earlier(&mut tx, member.0).await? {
            return Ok(Response::new(pb::DeleteAgentRuleResponse { deleted: made.number != Made::NOTHING.number }));
        }
        let deleted = remove(&mut tx, scope, &name).await?.is_some();
        if deleted {
            restore::named_deletion(Kind::AgentRuleDeletion, scope.key(&tx).1, &name).record(&mut tx).await?;
            scope.event(&tx, member, Action::AgentRuleDelete).record(&mut tx).await?;
        }
        attempt.record(&mut tx, member.0, if deleted { Made::default() } else { Made::NOTHING }).await?;
        tx.commit().await?;
        Ok(Response::new(pb::DeleteAgentRuleResponse { deleted }))
    }

    async fn resolve_agent_rules(
        &self,
        request: Request<pb::ResolveAgentRulesRequest>,
    ) -> Reply<pb::ResolveAgentRulesResponse> {
        let (caller, request) = (Principal::of(&request)?, request.into_inner());
        let project = ids::parse_optional("project_id", &request.project_id)?.map(ProjectId);
        let room = ids::parse_optional("conversation_id", &request.conversation_id)?.map(ConversationId);
        Ok(Response::new(resolve(&mut log::read(self, &caller, project, room).await?).await?))
    }
}

async fn insert(tx: &mut Tx, scope: Scope, author: MemberId, rule: &pb::AgentRule, rules_version: i32) -> Result<()> {
    // A rule's author is whoever wrote its text, so a new priority does not change that.
    let same_words = remove(tx, scope, &rule.name).await?.filter(|(text, _)| *text == rule.text);
    let author = same_words.and_then(|(_, author)| author).unwrap_or(author.0);
    let (level, scope_id) = scope.key(tx);
    let made = sqlx::query!(
        "INSERT INTO journal.agent_rules (level, scope_id, name, text, priority, fixed, author_id, rules_version)
         SELECT $2, $3, $4, $5, $6, $7, $8, $9
         WHERE (SELECT count(*) FROM journal.agent_rules WHERE tenant_id = $1 AND scope_id = $3) < $10",
        tx.tenant().0,
        level,
        scope_id,
        rule.name,
        rule.text,
        rule.priority,
        rule.fixed,
        (level > 1).then_some(author),
        rules_version,
        MOST_IN_A_SCOPE,
    );
    if made.execute(&mut **tx).await?.rows_affected() == 0 {
        return Err(custody_runtime::limits::full("this scope has 100 rules; delete or merge some", MOST_IN_A_SCOPE));
    }
    Ok(())
}
