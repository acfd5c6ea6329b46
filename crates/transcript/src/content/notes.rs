//! Reads what is said about a message: its sources, its model and its token counts.

use custody_proto::journal::v1::Citation;

use crate::{
    draft::{Draft, Turn},
    input::Object,
};

/// Adds the sources that a message or a part lists.
pub(crate) fn citations(holder: &Object, draft: &mut Draft) {
    for source in holder.items(&["citations", "annotations"]) {
        match source.object() {
            Some(source) => cite(&source.object(&["url_citation", "details"]).unwrap_or(source), draft),
            None if source.is_string() => {
                draft.turn().citations.push(Citation { uri: source.text(), ..Citation::default() })
            }
            None => draft.dropped.other += 1,
        }
    }
}

pub(crate) fn cite(source: &Object, draft: &mut Draft) {
    let citation = Citation {
        title: source.text(&["title", "document_title", "filename", "name"]),
        uri: source.text(&["url", "uri", "source"]),
        quote: source.text(&["cited_text"]),
    };
    if citation == Citation::default() { draft.dropped.other += 1 } else { draft.turn().citations.push(citation) }
}

/// Gives the last turn the model and the token counts that `holder` has.
pub(crate) fn usage(holder: &Object, draft: &mut Draft) {
    usage_of(holder, draft.turn());
}

pub(crate) fn usage_of(holder: &Object, turn: &mut Turn) {
    const INPUT: &[&str] = &[
        "input_tokens",
        "inputTokens",
        "prompt_tokens",
        "promptTokens",
        "promptTokenCount",
        "prompt_token_count",
        "prompt_eval_count",
    ];
    const OUTPUT: &[&str] = &[
        "output_tokens",
        "outputTokens",
        "completion_tokens",
        "completionTokens",
        "candidatesTokenCount",
        "candidates_token_count",
        "eval_count",
    ];
    // Anthropic and Bedrock count the cached part of the input apart from the rest.
    const CACHED: &[&str] =
        &["cache_read_input_tokens", "cache_creation_input_tokens", "cacheReadInputTokens", "cacheWriteInputTokens"];

    if let Some(model) =
        holder.string(&["model", "model_name", "modelId", "modelVersion", "model_version", "model_slug"])
    {
        turn.answer.model = model;
    }
    let size = holder.count(&["tokenCount", "token_count"]).and_then(|count| count.try_into().ok());
    turn.token_count = size.or(turn.token_count);
    let names =
        ["usage_metadata", "usageMetadata", "usage", "token_usage", "tokenUsage", "totalUsage", "last_token_usage"];
    if let Some(usage) = holder.object(&names) {
        let cached: i64 = CACHED.iter().filter_map(|name| usage.count(&[name])).sum();
        turn.answer.input_tokens = usage.count(INPUT).unwrap_or(0) + cached;
        turn.answer.output_tokens = usage.count(OUTPUT).unwrap_or(0);
    }
}
