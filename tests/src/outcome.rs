//! Reading refusals, and waiting for conditions.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use custody_client::Error;

use crate::Reason;

/// How long `eventually` waits. Only a test that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(90);

pub trait Refusal: Sized {
    /// Returns the call's error, and panics if the call succeeded.
    fn refusal(self) -> Error;

    #[track_caller]
    fn reason(self) -> Reason {
        let error = self.refusal();
        error.reason().unwrap_or_else(|| panic!("an error with no reason: {error:?}"))
    }
}

impl<T, E: Into<Error>> Refusal for Result<T, E> {
    #[track_caller]
    fn refusal(self) -> Error {
        self.err().expect("the call should have been refused").into()
    }
}

/// Calls `probe` until it returns `Some`.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
    let started = Instant::now();
    let wait = async {
        loop {
            if let Some(found) = probe().await? {
                return Ok(found);
            }
            // Poll less often as time passes, so that a long wait leaves the processor to the work that it waits for.
            let pause = (started.elapsed() / 5).clamp(Duration::from_millis(20), Duration::from_millis(500));
            tokio::time::sleep(pause).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.with_context(|| format!("gave up waiting until {what}"))?
}
