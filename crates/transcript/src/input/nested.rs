//! Flattens a tree of objects that hold their `children`.
//!
//! Such a tree is as deep as its conversation is long, so this reads it in one pass and without recursion.

use std::collections::BTreeMap;

use super::{Json, Object};

/// Returns the tree's objects, each with the index of its parent, which comes before it. `tree` is an object or an
/// array of them. Returns `None` if a child is not an object.
pub(crate) fn flatten(tree: &str) -> Option<Vec<(Object<'_>, Option<usize>)>> {
    let mut nodes: Vec<(Object, Option<usize>)> = Vec::new();
    let mut open = Vec::new();
    let mut in_array = true;
    let mut rest = tree.strip_prefix('[').unwrap_or(tree);
    loop {
        rest = rest.trim_start_matches([' ', '\t', '\r', '\n', ',']);
        match (rest.bytes().next(), in_array) {
            (None, _) => return Some(nodes),
            (Some(b'{'), true) => {
                nodes.push((Object { start: rest, fields: BTreeMap::new() }, open.last().copied()));
                open.push(nodes.len() - 1);
            }
            (Some(b'}'), false) => _ = open.pop(),
            (Some(b']'), true) => {}
            (Some(b'"'), false) => {
                let name = take(&mut rest)?.text();
                rest = rest.trim_ascii_start().strip_prefix(':')?.trim_ascii_start();
                if name != "children" || !rest.starts_with('[') {
                    nodes[*open.last()?].0.fields.insert(name, take(&mut rest)?);
                    continue;
                }
            }
            _ => return None,
        }
        in_array = !in_array;
        rest = &rest[1..];
    }
}

/// Takes one value from the start of `rest`.
fn take<'a>(rest: &mut &'a str) -> Option<Json<'a>> {
    let mut values = serde_json::Deserializer::from_str(rest).into_iter();
    let value = values.next()?.ok()?;
    *rest = &rest[values.byte_offset()..];
    Some(value)
}
