//! Trims a brief to its budget.
//!
//! The latest goal and the last failure are placed first, in at most an eighth of the budget each, so that no number of
//! agent rules crowds them out. Then come the agent rules, whole, until one does not fit. The other sections then add
//! one item each, round after round. Any space that is left is used to lengthen the texts that were cut short, with the
//! same priorities.

use std::fmt::Write;

use custody_proto::{
    journal::v1::agent_rule_scope::Scope,
    retrieval::v1::{BriefItem, BriefSection as Section, GetBriefResponse, brief_item::Source},
};
use custody_runtime::input::text::gist;

/// How many bytes count as one token. A real tokenizer averages about this many for code or Chinese, and more for
/// English.
const TOKEN_BYTES: usize = 3;
/// The bytes that are set aside for the line that says what was left out.
const FOOTER_BYTES: usize = 48;
const LEAST_SHARE_BYTES: usize = 120;

fn heading(section: Section) -> &'static str {
    match section {
        Section::Rules => "Rules\n",
        Section::Goals => "Goals\n",
        Section::LastFailure => "Last failure\n",
        Section::Checkpoint => "Checkpoint\n",
        Section::State | Section::Unspecified => "State\n",
        Section::Lessons => "Lessons\n",
        Section::Memories => "Memories\n",
    }
}

/// Formats an item as one line that starts with its source. Users' text cannot start another line, and so cannot forge
/// a source.
fn line(item: &BriefItem) -> String {
    let source = match &item.source {
        Some(Source::Rule(rule)) => match rule.scope.as_ref().and_then(|scope| scope.scope.as_ref()) {
            Some(Scope::Tenant(_)) | None => format!("tenant rule {}", rule.name),
            Some(Scope::ProjectId(_)) => format!("project rule {}", rule.name),
            Some(Scope::ConversationId(_)) => format!("conversation rule {}", rule.name),
        },
        Some(Source::EventSequence(sequence)) => format!("event {sequence}"),
        Some(Source::MemoryId(id)) => format!("memory {id}"),
        None => String::new(),
    };
    format!("[{}] {}\n", source.replace(['[', ']'], " "), item.text)
}

/// Makes a brief from as many items as fit. `offered` must be sorted by section, with the most important first in each.
/// `unseen` counts the items that were left out before this.
pub fn fit(mut offered: Vec<BriefItem>, unseen: i64, tokens: usize) -> GetBriefResponse {
    let bytes = tokens * TOKEN_BYTES;
    let mut priorities = Vec::new();
    for section in offered.chunk_by(|a, b| a.section == b.section) {
        priorities.extend((0..section.len()).map(|place| match (section[0].section(), place) {
            (Section::Goals | Section::LastFailure, 0) => 0,
            (Section::Rules, _) => 1,
            _ => 2 + place,
        }));
    }
    let mut by_priority = Vec::from_iter(0..offered.len());
    by_priority.sort_by_key(|at| priorities[*at]);

    let mut room = bytes - FOOTER_BYTES;
    let mut chosen = vec![false; offered.len()];
    let mut headed = Vec::new();
    let whole = Vec::from_iter(offered.iter().map(|item| item.text.clone()));
    let mut takes_agent_rules = true;
    for &at in &by_priority {
        let item = &mut offered[at];
        let share = LEAST_SHARE_BYTES.max(bytes / 8);
        let is_rule = item.section() == Section::Rules;
        item.text = gist(&item.text, if is_rule { usize::MAX } else { share });
        let cost =
            line(item).len() + if headed.contains(&item.section) { 0 } else { heading(item.section()).len() + 1 };
        takes_agent_rules &= !is_rule || cost <= room;
        if cost <= room && (takes_agent_rules || !is_rule) {
            (room, chosen[at]) = (room - cost, true);
            headed.push(item.section);
        }
    }
    for at in by_priority.into_iter().filter(|at| chosen[*at]) {
        room += offered[at].text.len();
        offered[at].text = gist(&whole[at], room);
        room -= offered[at].text.len();
    }

    let mut brief = GetBriefResponse { omitted_count: unseen.min(1_000_000) as i32, ..Default::default() };
    for (item, is_chosen) in offered.into_iter().zip(chosen) {
        if !is_chosen {
            brief.omitted_count += 1;
            brief.omitted_rule_count += i32::from(item.section() == Section::Rules);
            continue;
        }
        if brief.items.last().is_none_or(|last| last.section != item.section) {
            brief.text.extend([if brief.items.is_empty() { "" } else { "\n" }, heading(item.section())]);
        }
        brief.text += &line(&item);
        brief.items.push(item);
    }
    if brief.omitted_count > 0 {
        let agent_rules = brief.omitted_rule_count;
        let others = brief.omitted_count - brief.omitted_rule_count;
        _ = write!(brief.text, "\nDid not fit: {agent_rules} rules, {others} other items\n");
    }
    GetBriefResponse { token_count: brief.text.len().div_ceil(TOKEN_BYTES) as i32, ..brief }
}
