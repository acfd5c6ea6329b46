//! Estimates whether a validation failure is cheap to explain. An explanation holds an error for every alternative at
//! every level, so with recursive alternatives it doubles with each level of the arguments.

use serde_json::Value;

const APPLICATIONS: usize = 50_000;
const DEPTH: usize = 128;

pub(super) fn is_explainable(schema: &Value, arguments: &Value) -> bool {
    Walk { root: schema, left: APPLICATIONS }.apply(schema, arguments, 0)
}

/// A walk with a budget, which visits every subschema that the validator could apply, and a few more.
struct Walk<'a> {
    root: &'a Value,
    left: usize,
}

impl Walk<'_> {
    fn apply(&mut self, schema: &Value, value: &Value, depth: usize) -> bool {
        let Some(left) = self.left.checked_sub(1).filter(|_| depth < DEPTH) else { return false };
        self.left = left;
        let root = self.root;
        let mut apply = |schema: &Value, value: &Value| schema.is_null() || self.apply(schema, value, depth + 1);
        let fields = || value.as_object().into_iter().flatten();
        let items = || value.as_array().into_iter().flatten();
        schema.as_object().into_iter().flatten().all(|(keyword, inner)| {
            let mut listed = inner.as_array().into_iter().flatten();
            let mut named = inner.as_object().into_iter().flat_map(|named| named.values());
            match keyword.as_str() {
                "$ref" => {
                    let target = inner.as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
                    target.is_some_and(|target| apply(target, value))
                }
                "not" | "if" | "then" | "else" => apply(inner, value),
                "allOf" | "anyOf" | "oneOf" => listed.all(|one| apply(one, value)),
                "dependentSchemas" => named.all(|one| apply(one, value)),
                "properties" => fields().all(|(name, field)| apply(&inner[name], field)),
                "patternProperties" => named.all(|one| fields().all(|(_, field)| apply(one, field))),
                "additionalProperties" | "unevaluatedProperties" => fields().all(|(_, field)| apply(inner, field)),
                "propertyNames" => fields().all(|_| apply(inner, &Value::Null)),
                "prefixItems" => listed.zip(items()).all(|(one, item)| apply(one, item)),
                "items" | "contains" | "unevaluatedItems" => items().all(|item| apply(inner, item)),
                _ => true,
            }
        })
    }
}
