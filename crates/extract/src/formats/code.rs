//! Source code, by top-level definition.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::text::with_line_feeds;
use crate::outline::Outline;

/// The largest file to parse, since a syntax tree takes about a hundred times its source's size. A larger file is
/// probably generated, and is treated as plain text.
const MAX_PARSED_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Language {
    Rust,
    Python,
    JavaScript,
    TypeScript,
    Tsx,
    Go,
}

pub fn outline(text: &str, language: Language) -> Option<Outline> {
    if text.len() > MAX_PARSED_BYTES {
        return None;
    }
    let text = &*with_line_feeds(text);
    let tree = parse(text, language)?;
    let mut outline = Outline::default();
    let mut cursor = tree.walk();
    let mut nodes = tree.root_node().named_children(&mut cursor).peekable();
    // Where the comments and attributes start that lead up to the next node.
    let mut lead = None;
    while let Some(node) = nodes.next() {
        let start = lead.take().unwrap_or(node.start_byte());
        if nodes.peek().is_some_and(|next| leads(node, *next, text)) {
            lead = Some(start);
            continue;
        }
        // A comment after code stays with that code.
        let mut end = node.end_byte();
        while let Some(comment) = nodes.next_if(|next| is_comment(*next) && line_ends(text, end, *next) == 0) {
            end = comment.end_byte();
        }
        match name(node, text) {
            Some(name) => outline.section(start, None, &name),
            None => outline.piece(text, start..end, String::new),
        }
    }
    Some(outline)
}

fn parse(text: &str, language: Language) -> Option<Tree> {
    let grammar = match language {
        Language::Rust => tree_sitter_rust::LANGUAGE,
        Language::Python => tree_sitter_python::LANGUAGE,
        Language::JavaScript => tree_sitter_javascript::LANGUAGE,
        Language::TypeScript => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
        Language::Tsx => tree_sitter_typescript::LANGUAGE_TSX,
        Language::Go => tree_sitter_go::LANGUAGE,
    };
    let mut parser = Parser::new();
    parser.set_language(&grammar.into()).ok()?;
    // Recovering from errors is slow, and the result would not be used.
    let mut stop_at_error =
        |state: &ParseState| if state.has_error() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    let options = ParseOptions::new().progress_callback(&mut stop_at_error);
    let mut read = |offset: usize, _| text.as_bytes().get(offset..).unwrap_or_default();
    parser.parse_with_options(&mut read, None, Some(options)).filter(|tree| !tree.root_node().has_error())
}

fn leads(node: Node, next: Node, text: &str) -> bool {
    node.kind() == "attribute_item" || is_comment(node) && line_ends(text, node.end_byte(), next) <= 1
}

fn is_comment(node: Node) -> bool {
    matches!(node.kind(), "comment" | "line_comment" | "block_comment")
}

/// Counts the line ends between the code that ends at `end`, which may include a line end of its own, and `next`.
fn line_ends(text: &str, end: usize, next: Node) -> usize {
    text[text[..end].trim_end().len()..next.start_byte()].matches('\n').count()
}

/// Returns the name of what the node defines. Imports, constants and statements have none.
fn name(node: Node, text: &str) -> Option<String> {
    let field = |field: &str| node.child_by_field_name(field);
    let source = |name: &str| field(name).map(|node| text[node.byte_range()].to_owned());
    let first_inner = || node.named_children(&mut node.walk()).find_map(|inner| name(inner, text));
    match node.kind() {
        // Rust
        "function_item" | "struct_item" | "enum_item" | "union_item" | "trait_item" | "macro_definition" => {
            source("name")
        }
        "mod_item" => field("body").and(source("name")),
        "impl_item" => match (source("trait"), source("type")?) {
            (Some(implemented), target) => Some(format!("{implemented} for {target}")),
            (None, target) => Some(target),
        },
        // Python
        "function_definition" | "class_definition" => source("name"),
        "decorated_definition" => name(field("definition")?, text),
        // JavaScript and TypeScript
        "function_declaration"
        | "generator_function_declaration"
        | "class_declaration"
        | "abstract_class_declaration"
        | "interface_declaration"
        | "enum_declaration"
        | "type_alias_declaration"
        | "internal_module" => source("name"),
        "variable_declarator" => match field("value")?.kind() {
            "arrow_function" | "function_expression" | "generator_function" | "class" => source("name"),
            _ => None,
        },
        "export_statement"
        | "ambient_declaration"
        | "expression_statement"
        | "lexical_declaration"
        | "variable_declaration" => first_inner(),
        // Go, whose functions are `function_declaration` too
        "method_declaration" | "type_spec" | "type_alias" => source("name"),
        "type_declaration" => first_inner(),
        _ => None,
    }
}
