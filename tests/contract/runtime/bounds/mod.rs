//! The documented ranges that `limits` and `fixed_limits` leave, at each end and one step past it.

mod access;
mod broker;
mod journal;
mod memory;
mod redaction;
mod settings;
mod snapshot;
mod state;

use custody_tests::Result;

/// A bound's name, the last value that is accepted, the first that is refused, and words of that refusal.
type Bound = (&'static str, i64, i64, &'static str);

async fn try_each(bounds: &[Bound], reach: impl AsyncFn(&str, i64) -> Result<()>) {
    let mut faults = Vec::new();
    for &(name, taken, refused, words) in bounds {
        faults.extend(reach(name, taken).await.err().map(|error| format!("{name} at {taken}: {error:#}")));
        match reach(name, refused).await {
            Err(error) if format!("{error:#}").contains(words) => {}
            outcome => faults.push(format!("{name} at {refused}: {outcome:?}")),
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
