//! The tools about the brief, the log, rules and experience.

use custody_client::proto::{
    journal::v1::{
        AgentRule, ListProjectEventsRequest, ProjectEvent, ProjectEventKind, ProjectEventStatus, SummarizedRange,
        agent_rule_scope::Scope,
    },
    retrieval::v1::{AttemptOutcome, Experience},
};
use custody_records::project::{self, EMPTY_BRIEF, capability_record, event_record, rule_record};
use futures::{StreamExt, TryStreamExt};
use rmcp::{handler::server::wrapper::Parameters, schemars, tool, tool_router};
use serde::Deserialize;

use crate::{Answer, Server, Word, lines, refusal};

const EVENT_FIELDS: &[&str] =
    &["sequence", "kind", "status", "subject", "text", "updates", "cites", "range", "create_time"];
const CAPABILITY_FIELDS: &[&str] = &["name", "successes", "failures", "confidence"];

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Brief {
    /// What you are about to do, to choose the memories by. The latest goal, if left out.
    query: String,
    /// From 200 to 100000. 0 means 2000.
    token_budget: i32,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Nothing {}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Log {
    events: Vec<Event>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct Event {
    kind: Word<ProjectEventKind>,
    #[serde(default)]
    text: String,
    /// The tool, the file's path or the command line.
    #[serde(default)]
    subject: String,
    /// A tool_use or a command is done or failed. A goal, a work_item or a failure starts open, and can be blocked, done or
    /// dropped. A decision can be dropped.
    status: Option<Word<ProjectEventStatus>>,
    /// The sequence of the goal, work_item, failure or decision that this rewords or closes.
    #[serde(default)]
    updates: i64,
    /// Sequences of earlier events that a reader should be able to expand.
    #[serde(default)]
    cite_events: Vec<i64>,
    /// Ids of memories, likewise.
    #[serde(default)]
    cite_memories: Vec<String>,
    /// Required for a summary.
    range: Option<Range>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct Range {
    first_sequence: i64,
    last_sequence: i64,
    /// How many events you read in it, if it has gaps.
    #[serde(default)]
    event_count: i64,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct ReadLog {
    /// Any of these. All kinds, if left out.
    kinds: Vec<Word<ProjectEventKind>>,
    /// Only events before this sequence, to read further back.
    before: i64,
    /// At most 200. 0 means 20.
    limit: u32,
    /// In place of a list, return what the checkpoint or other event with this sequence cites.
    expand: i64,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct SetRule {
    /// A short name. It replaces the project's rule of that name.
    name: String,
    /// The instruction. An empty one deletes the rule.
    text: String,
    /// From -1000 to 1000. A higher one comes first.
    #[serde(default)]
    priority: i32,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Attempt {
    /// A short name for what you were doing, the same each time, such as "deploy".
    capability: String,
    /// How you tried it.
    attempt: String,
    outcome: Word<AttemptOutcome>,
    /// What shows the outcome.
    #[serde(default)]
    evidence: String,
    /// Sequences of the events that show it.
    #[serde(default)]
    cite_events: Vec<i64>,
    /// What you conclude, in one sentence that stands alone.
    #[serde(default)]
    lesson: String,
}

#[tool_router(router = log_tools, vis = "pub(super)")]
impl Server {
    /// Call this first. Returns the rules to follow, the goal, the last failure, the latest checkpoint, open work, lessons and
    /// relevant memories, within a budget. Each line starts with its source.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn brief(&self, Parameters(Brief { query, token_budget }): Parameters<Brief>) -> Answer {
        let brief = self.work.brief(&query, token_budget).await.map_err(refusal)?;
        Ok(if brief.text.is_empty() { EMPTY_BRIEF.to_owned() } else { brief.text })
    }

    /// Returns the project's front page in Markdown, and the confidence in each capability that has been tried.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn status(&self, Parameters(Nothing {}): Parameters<Nothing>) -> Answer {
        let page = self.work.state().await.map_err(refusal)?.front_page;
        let all: Vec<_> = self.work.capabilities().take(100).try_collect().await.map_err(refusal)?;
        let capabilities = lines(all.iter().map(capability_record), CAPABILITY_FIELDS, "None has been tried.");
        Ok(format!("{page}\n## Capabilities\n\n```\n{capabilities}\n```"))
    }

    /// Adds events to the project's log, which all its members read, and returns their sequences. Nothing in it can be changed:
    /// log a later event with `updates`. A checkpoint says where to resume, and a summary condenses a range of the log.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    async fn log(&self, Parameters(Log { events }): Parameters<Log>) -> Answer {
        let events = events.into_iter().map(|event| ProjectEvent {
            kind: event.kind.0.into(),
            status: event.status.map_or(0, |status| status.0.into()),
            subject: event.subject,
            text: event.text,
            updates: event.updates,
            references: project::references(&self.work, event.cite_events, Vec::new(), event.cite_memories),
            range: event.range.map(|Range { first_sequence, last_sequence, event_count }| SummarizedRange {
                first_sequence,
                last_sequence,
                event_count,
            }),
            ..Default::default()
        });
        let sequences = self.work.log(events.collect()).await.map_err(refusal)?;
        Ok(serde_json::json!({ "sequences": sequences }).to_string())
    }

    /// Returns the latest events of the log, latest first, or expands the references of one event.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn read_log(&self, Parameters(ReadLog { kinds, before, limit, expand }): Parameters<ReadLog>) -> Answer {
        if expand != 0 {
            let expanded = project::expand(&self.work, expand).await.map_err(refusal)?;
            return Ok(lines(expanded, &["cites", "available", "text"], "That event cites nothing."));
        }
        let kinds = kinds.into_iter().map(|kind| kind.0.into()).collect();
        let most = if limit == 0 { 20 } else { limit.min(200) };
        let request = ListProjectEventsRequest {
            kinds,
            before_sequence: before,
            backwards: true,
            page_size: most as i32,
            ..Default::default()
        };
        let events: Vec<_> = self.work.events(request).take(most as usize).try_collect().await.map_err(refusal)?;
        Ok(lines(events.iter().map(event_record), EVENT_FIELDS, "The log has no such events."))
    }

    /// Condenses the tool uses, file changes, commands, failures and decisions that you have logged into a short memory. Call it
    /// when a piece of work is done. It also happens when the session ends.
    #[tool(annotations(destructive_hint = false, idempotent_hint = true, open_world_hint = false))]
    async fn distill(&self, Parameters(Nothing {}): Parameters<Nothing>) -> Answer {
        Ok(serde_json::json!({ "memory_ids": self.work.distill().await.map_err(refusal)? }).to_string())
    }

    /// Sets, replaces or deletes a standing instruction for every agent on this project. Use it only when the user asks for a
    /// rule. It cannot change a fixed rule.
    #[tool(annotations(destructive_hint = true, idempotent_hint = true, open_world_hint = false))]
    async fn set_rule(&self, Parameters(SetRule { name, text, priority }): Parameters<SetRule>) -> Answer {
        let project = self.work.project_id();
        let name = custody_client::proto::plain(&name);
        let present = self.member.resolve_agent_rules(project, "").await.map_err(refusal)?.rules;
        if present.iter().any(|rule| rule.fixed && rule.name == name) {
            return Err("the rule of that name is fixed; a person can change it with `custody rule`".to_owned());
        }
        let scope = Scope::ProjectId(project.to_owned());
        if text.is_empty() {
            let deleted = self.member.delete_agent_rule(scope, &name).await.map_err(refusal)?;
            return Ok(serde_json::json!({ "deleted": deleted }).to_string());
        }
        let rule = self.member.put_agent_rule(scope, AgentRule { name, text, priority, ..Default::default() }).await;
        Ok(lines([rule_record(&rule.map_err(refusal)?)], &["name", "text", "priority"], ""))
    }

    /// Records how an attempt went, and returns the new confidence in that capability. A lesson reaches later agents only once a
    /// person has approved it.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    async fn record_experience(&self, Parameters(given): Parameters<Attempt>) -> Answer {
        let Attempt { capability, attempt, outcome, evidence, cite_events: event_sequences, lesson } = given;
        let outcome = outcome.0.into();
        let experience =
            Experience { capability, attempt, outcome, evidence, event_sequences, lesson, ..Default::default() };
        let capability = self.work.record(experience).await.map_err(refusal)?.capability;
        Ok(lines(capability.as_ref().map(capability_record), CAPABILITY_FIELDS, ""))
    }
}
