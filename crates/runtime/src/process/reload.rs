//! Reloads certificates and passwords when their files change.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use custody_tls::{Files, Reloading};

use crate::{
    Result,
    background::{self, Job},
};

const POLL: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub(crate) struct Reloads(Arc<Mutex<Vec<Watched>>>);

struct Watched {
    section: &'static str,
    refresh: Arc<dyn Fn() -> anyhow::Result<bool> + Send + Sync>,
    failure: Option<String>,
}

impl Reloads {
    /// Builds a value with `make`, and rebuilds it when its files change. `section` is the section of the settings that
    /// names the files.
    pub fn add<T: Send + Sync + 'static>(
        &self,
        section: &'static str,
        make: impl Fn(&mut Files) -> anyhow::Result<T> + Send + Sync + 'static,
    ) -> anyhow::Result<Reloading<T>> {
        let value = Reloading::new(make)?;
        let watched = value.clone();
        self.all().push(Watched { section, refresh: Arc::new(move || watched.refresh()), failure: None });
        Ok(value)
    }

    /// Returns the error of a failed reload, if any changed files could not be put to use.
    pub fn failure(&self) -> Option<String> {
        self.all().iter().find_map(|watched| watched.failure.clone())
    }

    /// Reloads whatever has changed. No file is read under the lock, so a slow volume blocks no check and no metric.
    fn refresh(&self) {
        let refreshers: Vec<_> = self.all().iter().map(|watched| watched.refresh.clone()).collect();
        for (index, refresh) in refreshers.iter().enumerate() {
            let outcome = refresh().map_err(|error| format!("{error:#}"));
            let Watched { section, failure, .. } = &mut self.all()[index];
            match &outcome {
                Ok(true) => tracing::info!(section, "new files are in use"),
                Err(cause) if failure.is_none() => tracing::warn!(section, cause, "the previous files stay in use"),
                _ => {}
            }
            *failure = outcome.err();
        }
    }

    fn all(&self) -> MutexGuard<'_, Vec<Watched>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Job for Reloads {
    const NAME: &'static str = "reloads";

    async fn round(&mut self) -> Result<()> {
        background::rest(POLL).await?;
        let reloads = self.clone();
        background::compute(move || {
            reloads.refresh();
            Ok(())
        })
        .await
    }
}
