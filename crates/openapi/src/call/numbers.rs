//! Detects numbers that would change on their way to the API, because parsing rounds them to 64 bits.

use std::sync::LazyLock;

use regex::Regex;

static STRING_OR_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*"#).expect("the pattern is valid"));

/// Returns whether every number in `json` keeps its value when parsed. `json` must be valid.
pub(super) fn all_survive(json: &str) -> bool {
    STRING_OR_NUMBER.find_iter(json).map(|token| token.as_str()).all(|token| token.starts_with('"') || survives(token))
}

fn survives(number: &str) -> bool {
    if !number.contains(['.', 'e', 'E']) {
        return number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok();
    }
    number.parse::<f64>().is_ok_and(|value| digits(&format!("{value:e}")) == digits(number))
}

fn digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
}

#[cfg(test)]
mod tests {
    use super::all_survive;

    #[test]
    fn a_number_survives_unless_it_would_be_rounded() {
        assert!(all_survive(r#"[0, -0.0, 1.50, 18446744073709551615, 0.30000000000000004, 1E+21, "\"1e-999"]"#));
        for rounded in ["12345678901234567.89", "1000000000000000000000", "-9223372036854775809", "1e-999"] {
            assert!(!all_survive(&format!(r#"{{"a\\\\": [{rounded}]}}"#)), "{rounded}");
        }
    }
}
