//! Names for tools that every model provider accepts.

use std::collections::HashMap;

use uuid::Uuid;

const LONGEST: usize = 64;
const SUFFIX: usize = 8;

/// Returns a different name for each operation, given their ids and their own names. A name that is too long, or that
/// another would have too, ends with the start of its operation's id.
pub fn tool_names(operations: &[(Uuid, &str)]) -> Vec<String> {
    let plain = Vec::from_iter(operations.iter().map(|(_, name)| plain(name)));
    let mut claims = HashMap::<&str, usize>::new();
    plain.iter().for_each(|name| *claims.entry(name).or_default() += 1);
    let named = plain.iter().zip(operations).map(|(name, (id, _))| {
        if claims[name.as_str()] == 1 && name.len() <= LONGEST {
            return name.clone();
        }
        format!("{}_{}", &name[..name.len().min(LONGEST - SUFFIX - 1)], &id.simple().to_string()[..SUFFIX])
    });
    named.collect()
}

fn plain(name: &str) -> String {
    let words = name.split(|letter: char| !letter.is_ascii_alphanumeric() && !matches!(letter, '_' | '-'));
    let name = Vec::from_iter(words.filter(|word| !word.is_empty())).join("_");
    if name.starts_with(|letter: char| letter.is_ascii_alphabetic() || letter == '_') {
        name
    } else {
        format!("_{name}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_plain_short_and_different() {
        let long = "a".repeat(70);
        let own = ["repos/get-content", "GET /items/{id}", "a.b", "a/b", "3d", "検索", &long];
        let operations = Vec::from_iter((1..).map(|number| Uuid::from_u128(number << 96)).zip(own));
        let cut = format!("{}_00000007", "a".repeat(55));
        let expected = ["repos_get-content", "GET_items_id", "a_b_00000003", "a_b_00000004", "_3d", "_", &cut];
        assert_eq!(tool_names(&operations), expected);
    }
}
