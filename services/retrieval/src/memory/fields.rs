//! The parts of a keyed memory's JSON that are searched. They are taken from the stored text, and never given apart from
//! it, because redaction needs a value's key to tell what the value is.

use std::collections::HashSet;

use custody_redact::Policy;
use custody_runtime::{
    Result,
    input::text,
    store::{Tx, sql},
};
use serde_json::Value;
use uuid::Uuid;

/// How many values are searched apart. Any more are searched as one text, which bounds the work of embedding a memory.
const APART: usize = 64;

/// Returns the texts that a search looks at. That is the whole text if there are no `paths`, or if it is not JSON.
pub fn searched(text: String, paths: &[String]) -> Vec<String> {
    let Some(Ok(root)) = (!paths.is_empty()).then(|| serde_json::from_str(&text)) else { return vec![text] };
    let steps = Vec::from_iter(paths.iter().map(|path| Vec::from_iter(path.split('.'))));
    let mut texts = Vec::new();
    gather(&root, &Vec::from_iter(steps.iter().map(Vec::as_slice)), &mut texts);
    let mut seen = HashSet::new();
    texts.retain(|text| seen.insert(text.clone()));
    if texts.len() > APART {
        let rest = texts.split_off(APART).join("\n");
        texts.push(rest);
    }
    texts
}

/// Adds the values that `paths` reach from `value`. A value inside one that was reached is not added again.
fn gather(value: &Value, paths: &[&[&str]], texts: &mut Vec<String>) {
    let is_reached = paths.iter().any(|path| path.is_empty());
    let mut enter = |inner: &Value, is_named: &dyn Fn(&str) -> bool| {
        let entering = paths.iter().filter(|path| path[0] == "*" || is_named(path[0]));
        gather(inner, &Vec::from_iter(entering.map(|path| &path[1..])), texts);
    };
    match value {
        _ if paths.is_empty() => {}
        Value::Null => {}
        Value::String(text) if is_reached => texts.push(text.clone()),
        _ if is_reached => texts.push(value.to_string()),
        Value::Object(fields) => fields.iter().for_each(|(name, inner)| enter(inner, &|step| step == name)),
        Value::Array(items) => {
            for (at, inner) in (0_i64..).zip(items) {
                enter(inner, &|step| {
                    step.parse().is_ok_and(|index: i64| index == at || index == at - items.len() as i64)
                });
            }
        }
        _ => {}
    }
}

/// The whole text of a memory whose passages hold only some of its fields.
pub struct Whole {
    pub sequence: i64,
    text: String,
}

/// Loads the memories with these sequences that have `searched_fields`.
pub async fn wholes(tx: &mut Tx, scope: Uuid, sequences: &[i64]) -> Result<Vec<Whole>> {
    let rows = sql::query!(
        r#"SELECT sequence AS "sequence!", text FROM retrieval.memories
           WHERE tenant_id = $1 AND scope_id = $2 AND state = MEMORY_STATE_ACTIVE() AND sequence = ANY ($3)
             AND searched_fields <> '{}'"#,
        tx.tenant(),
        scope,
        sequences,
    );
    let rows = rows.fetch_all(&mut **tx).await?.into_iter();
    rows.map(|row| Ok(Whole { sequence: row.sequence, text: text::stored(row.text)? })).collect()
}

impl Whole {
    /// Returns one of the memory's passages without whatever `policy` finds in the whole text. A passage alone has lost
    /// the key, such as "ssn", that shows what its value is.
    pub fn blank(&self, policy: &Policy, passage: &str) -> String {
        let mut blanked = passage.to_owned();
        for span in policy.redact(&self.text).spans() {
            let written = &self.text[span.range];
            let decoded = serde_json::from_str::<String>(&format!("\"{written}\""));
            for found in decoded.as_deref().into_iter().chain([written]) {
                // A long finding can be cut into several passages.
                blanked = if found.contains(passage) { String::new() } else { blanked.replace(found, " ") };
            }
        }
        blanked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_reach_keys_indexes_and_every_element() {
        let text =
            r#"{"a": "x", "b": [{"t": "one"}, {"t": 2}, {"t": null}, {"t": "one"}, {"u": "last"}], "c": {"d": true}}"#;
        for (paths, expected) in [
            (&["a", "missing", "a.deeper"][..], &["x"][..]),
            (&["b.*.t"], &["one", "2"]),
            (&["b.1.t", "b.-1.u", "b.9", "b.-9"], &["2", "last"]),
            (&["c", "c.d"], &[r#"{"d":true}"#]),
            (&["*.d"], &["true"]),
            (&[], &[text]),
        ] {
            assert_eq!(searched(text.into(), &Vec::from_iter(paths.iter().map(ToString::to_string))), expected);
        }
        assert_eq!(searched("plain words".into(), &["a".into()]), ["plain words"]);
    }

    #[test]
    fn values_beyond_the_64th_are_searched_together() {
        let texts = searched(format!("{:?}", Vec::from_iter(0..67)), &["*".into()]);
        assert_eq!(texts[63..], ["63", "64\n65\n66"]);
    }
}
