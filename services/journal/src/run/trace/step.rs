//! Checks a step. Every message is destructured with no `..`, so a new field does not compile until it is marked as
//! holding no text.

use custody_proto::{
    date_time,
    journal::v1::{self as pb, ErrorClass, StepKind, StepStatus, reference::Target as Pointer},
};
use custody_runtime::{
    Error, Result,
    input::{ids, limits::not_negative},
};

use crate::{model::resource::Target, run::workers_error_class};

const MOST_REFERENCES: usize = 32;

pub fn check(index: usize, step: &mut pb::Step) -> Result<()> {
    let field = |name: &str| format!("steps[{index}].{name}");
    let require =
        |holds: bool, name: &str, problem: &str| if holds { Ok(()) } else { Err(Error::invalid(field(name), problem)) };
    require(step.kind() != StepKind::Unspecified, "kind", "must be one that is known")?;
    require(step.status() != StepStatus::Unspecified, "status", "must be succeeded, failed or cancelled")?;
    let failed = step.status() == StepStatus::Failed;
    let pb::Step {
        number,
        attempt,
        kind: _,
        status: _,
        error_class,
        start_time,
        end_time,
        input_tokens,
        output_tokens,
        item_count,
        byte_count,
        references,
    } = step;
    (*number, *attempt) = (0, 0);
    let class = workers_error_class(&field("error_class"), *error_class)?;
    require(failed || class == ErrorClass::Unspecified, "error_class", "is only for a step that failed")?;
    let start = start_time.and_then(date_time);
    let end = end_time.and_then(date_time);
    require(start.is_some(), "start_time", "is required, in the years 1 to 9999")?;
    require(end >= start, "end_time", "is required, and must not be before start_time")?;
    for (name, count) in [
        ("input_tokens", input_tokens),
        ("output_tokens", output_tokens),
        ("item_count", item_count),
        ("byte_count", byte_count),
    ] {
        not_negative(field(name), *count)?;
    }
    require(references.len() <= MOST_REFERENCES, "references", "must be at most 32")?;
    references.iter_mut().enumerate().try_for_each(|(at, one)| reference(&field(&format!("references[{at}]")), one))
}

/// Checks a reference, and rewrites its ids in canonical form.
fn reference(field: &str, pb::Reference { target }: &mut pb::Reference) -> Result<()> {
    match target {
        Some(Pointer::Entry(pb::EntryReference { conversation_id, sequence, entry_id })) => {
            *conversation_id = ids::parse(&format!("{field}.entry.conversation_id"), conversation_id)?.to_string();
            *entry_id = ids::parse(&format!("{field}.entry.entry_id"), entry_id)?.to_string();
            if *sequence < 1 {
                return Err(Error::invalid(format!("{field}.entry.sequence"), "must be 1 or more"));
            }
        }
        Some(Pointer::Resource(resource)) if resource.digest.is_empty() => {
            *resource = Target::parse(&format!("{field}.resource"), Some(resource))?.into_proto();
        }
        Some(Pointer::Resource(_)) => return Err(Error::invalid(format!("{field}.resource.digest"), "must be empty")),
        None => return Err(Error::invalid(field, "must name an entry or a resource")),
    }
    Ok(())
}
