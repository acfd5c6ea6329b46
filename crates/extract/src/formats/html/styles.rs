//! Finds the classes that a style sheet raises, lowers or strikes out. Word processors export superscripts in that way.

use std::{collections::HashMap, sync::LazyLock};

use regex::Regex;

use crate::prose::Script;

/// A rule whose selector ends in a class.
static RULE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\.([\w-]+)\s*\{([^{}]*)\}"));
static SHIFT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)(?:^|[;\s])(vertical-align|top)\s*:\s*(super|sub|-?0*\.?0*[1-9])"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

#[derive(Default)]
pub struct Classes(HashMap<String, Script>);

impl Classes {
    pub fn read(&mut self, sheet: &str) {
        self.0.extend(RULE.captures_iter(sheet).filter_map(|rule| Some((rule[1].to_owned(), shift(&rule[2])?))));
    }

    /// Returns where an element stands, given its `class` and its `style`.
    pub fn script(&self, class: &str, style: &str) -> Option<Script> {
        shift(style).or_else(|| class.split_whitespace().find_map(|name| self.0.get(name).copied()))
    }
}

fn shift(declarations: &str) -> Option<Script> {
    if declarations.contains("line-through") {
        return Some(Script::Struck);
    }
    SHIFT.captures_iter(declarations).find_map(|found| {
        let is_below = found[2].starts_with('-') || found[2].eq_ignore_ascii_case("sub");
        let is_top = found[1].eq_ignore_ascii_case("top");
        // `top` moves text down, and otherwise places a box on the page.
        (!is_top || declarations.contains("relative")).then_some(if is_below == is_top {
            Script::Raised
        } else {
            Script::Lowered
        })
    })
}
