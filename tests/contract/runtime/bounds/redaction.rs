use custody_redact::{Filter, Policy};
use custody_tests::{Fleet, Result, pb};

use super::{Bound, try_each};

const BOUNDS: &[Bound] = &[
    ("an expression", 1024, 1025, "the limits are 1024 bytes"),
    ("an expression's elements", 256, 257, "256 elements"),
    ("a line of JSON, with its line break", 64 << 20, (64 << 20) + 1, "is over 64 MiB"),
];

#[tokio::test]
async fn redaction_takes_each_bound_and_refuses_the_next_value() {
    try_each(BOUNDS, reach).await;
}

async fn reach(name: &str, value: i64) -> Result<()> {
    let padded = |start: &str, end: &str| [start, &"0".repeat(value as usize - start.len() - end.len()), end].concat();
    match name {
        // A class is one element however long it is.
        "an expression" => add_pattern(padded("TK-[", "]")).await?,
        "an expression's elements" => add_pattern(format!("TK-[0-9]{{1,{}}}", value - 3)).await?,
        "a line of JSON, with its line break" => {
            let line = padded("{\"text\":\"a\",\"other\":\"", "\"}\n");
            Filter::text_fields(Policy::default()).push(line.as_bytes(), &mut String::new())?;
        }
        _ => unreachable!("{name}"),
    }
    Ok(())
}

async fn add_pattern(expression: String) -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let name = "ticket".into();
    crate::redaction::change(&tenant, |policy| policy.patterns = vec![pb::RedactionPattern { name, expression }])
        .await?;
    Ok(())
}
