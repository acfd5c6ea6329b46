use custody_openapi::{DOCUMENT_BYTES, Document, DocumentError};
use serde_json::{Value, json};

use crate::fixture::*;

fn assert_too_complex(text: &str) {
    let error = Document::parse(text.as_bytes()).unwrap_err();
    assert!(matches!(error, DocumentError::TooComplex(_)), "{error} for {}", &text[..20]);
}

#[test]
fn an_oversized_document_is_refused() {
    assert!(matches!(Document::parse(&vec![b' '; DOCUMENT_BYTES + 1]), Err(DocumentError::TooLarge)));
}

#[test]
fn deep_nesting_is_refused() {
    assert_too_complex(&"{\"a\":".repeat(100_000));
    assert_too_complex(&"- ".repeat(100_000));
    assert_too_complex(&(0..500).map(|depth| format!("{}a:\n", " ".repeat(depth))).collect::<String>());
    assert_too_complex(&format!("a: {}{}", "[".repeat(200), "]".repeat(200)));
    assert!(Document::parse(format!("a: {}", "[".repeat(100_000)).as_bytes()).is_err());
}

#[test]
fn alias_expansion_is_refused() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(","));
    assert_too_complex(&format!("a0: &a0 [x]\n{}", (1..12).map(level).collect::<String>()));
    assert_too_complex(&format!("a: &a {}\nb: [{}]", "x".repeat(100_000), ["*a"; 5000].join(",")));
    let merge = |n: usize| format!("a{n}: &a{n} {{<<: [*a{0}, *a{0}, *a{0}]}}\n", n - 1);
    assert_too_complex(&format!("a0: &a0 {{x: 1}}\n{}", (1..30).map(merge).collect::<String>()));
}

#[test]
fn a_shared_part_cannot_multiply_without_limit() {
    let shared = json!({ "get": { "description": "x".repeat(1 << 20) } });
    let paths: Value = (0..1000).map(|n| (format!("/{n}"), json!({ "$ref": "#/x-shared" }))).collect();
    assert_too_complex(&json!({ "openapi": "3.1.0", "x-shared": shared, "paths": paths }).to_string());
}

fn chain(length: usize, link: impl Fn(Value) -> Value) -> Value {
    let name = |n: usize| if n == 0 { "Root".into() } else { format!("S{n}") };
    let links = (0..length).map(|n| (name(n), link(reference(&name(n + 1)))));
    with_schemas(links.chain([(name(length), json!({ "type": "integer" }))]).collect())
}

#[test]
fn many_operations_share_one_large_recursive_graph() {
    let mut document = chain(3000, |next| json!({ "properties": { "next": next, "root": reference("Root") } }));
    let item = document["paths"]["/things"].clone();
    document["paths"] = (0..2000).map(|n| (format!("/{n}"), item.clone())).collect();
    let document = parse(&document);
    assert_eq!(document.operations().len(), 2000);
    assert!(document.memory_bytes() < 40 << 20, "{}", document.memory_bytes());
    assert_eq!(schema(&document)["$defs"].as_object().unwrap().len(), 3001);
    assert!(call(&document, json!({ "body": { "next": { "root": {} } } })).is_ok());
}

#[test]
fn a_chain_of_alternatives_too_costly_to_check_is_omitted() {
    for keyword in ["allOf", "anyOf", "oneOf"] {
        for document in
            [chain(5000, |next| json!({ keyword: [next] })), chain(30, |next| json!({ keyword: [next, next] }))]
        {
            assert!(omission(&parse(&document)).1.contains("too intricate"), "{keyword}");
        }
    }
    let modest = parse(&chain(5, |next| json!({ "anyOf": [next, next] })));
    assert!(call(&modest, json!({ "body": 1 })).is_ok());
    assert!(call(&modest, json!({ "body": "one" })).is_err());
}

#[test]
fn a_deep_mistake_under_recursive_alternatives_is_refused() {
    let variant = |name: &str| json!({ "type": "object", "properties": { "next": reference("Root"), name: {} } });
    let document = with_body(json!({ "anyOf": [variant("a"), variant("b"), variant("c")] }));
    let nested = |leaf| (0..60).fold(leaf, |inner, _| json!({ "next": inner }));
    assert!(call(&document, json!({ "body": nested(json!({})) })).is_ok());
    assert!(call(&document, json!({ "body": nested(json!(1)) })).is_err());
}

#[test]
fn deep_arguments_fit_the_stack_under_the_longest_chain_that_is_offered() {
    let mut document = chain(14, |next| json!({ "allOf": [next], "minProperties": 0 }));
    document["components"]["schemas"]["S14"] = json!({ "type": "object", "properties": { "next": reference("Root") } });
    let document = parse(&document);
    let nested = |leaf| (0..62).fold(leaf, |inner, _| json!({ "next": inner }));
    assert!(call(&document, json!({ "body": nested(json!({})) })).is_ok());
    assert!(call(&document, json!({ "body": nested(json!(1)) })).is_err());
}

#[test]
fn arguments_nest_at_most_64_levels() {
    let nested = |depth| json!({ "body": (1..depth).fold(json!(1), |inner, _| json!([inner])) });
    assert!(call(&with_body(json!({})), nested(64)).is_ok());
    assert_eq!(refusal(&with_body(json!({})), nested(65)), "the arguments must not nest more than 64 levels deep");
}

#[test]
fn a_pattern_cannot_backtrack_without_end() {
    for pattern in ["^(a+)+$", r"^(?=a)(a+)+\1$"] {
        let document = with_body(json!({ "type": "string", "pattern": pattern }));
        assert!(call(&document, json!({ "body": "aa" })).is_ok());
        assert!(call(&document, json!({ "body": "a".repeat(200) + "!" })).is_err());
    }
}
