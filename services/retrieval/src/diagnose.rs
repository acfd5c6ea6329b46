//! Retrieval's own checks and counts.

use custody_runtime::{
    Error, Result,
    input::names::TenantName,
    observe::diagnostics::{Check, Diagnose, attempt, ok, warning},
    store::sql,
};

use crate::Retrieval;

pub struct Examiner {
    pub retrieval: Retrieval,
}

/// The first release of pgvector that cannot corrupt an HNSW index.
const SOUND_PGVECTOR: [u32; 3] = [0, 8, 4];

impl Examiner {
    async fn pgvector(&self) -> anyhow::Result<Check> {
        // This asks for the version of the installed pgvector library. The version of the database's extension can be
        // older.
        let version = sql::query_scalar!(
            r#"SELECT default_version AS "version!" FROM pg_available_extensions WHERE name = 'vector'"#
        );
        let version = version.fetch_one(self.retrieval.db.without_tenant()).await.map_err(Error::from)?;
        Ok(judge_pgvector(&version))
    }

    async fn model(&self) -> Check {
        let Some(encoder) = &self.retrieval.models.queries else {
            return warning("model", "there is none, so search is by keyword only", "set `[service.model]`");
        };
        let embed = async {
            let dimensions = encoder.embed("A trial.".to_owned()).await?.width();
            Ok(ok("model", format!("{} gives vectors of {dimensions} dimensions", encoder.model())))
        };
        attempt("model", "check the files in service.model.folder, and the replica's processor time", embed).await
    }
}

fn judge_pgvector(version: &str) -> Check {
    if version.split('.').map_while(|number| number.parse::<u32>().ok()).ge(SOUND_PGVECTOR) {
        return ok("pgvector", format!("version {version}"));
    }
    let finding =
        format!("version {version} can corrupt the graphs of large scopes, whose searches then miss passages");
    warning("pgvector", finding, "install pgvector 0.8.4 or later, and then REINDEX TABLE retrieval.vectors")
}

#[tonic::async_trait]
impl Diagnose for Examiner {
    async fn checks(&self) -> Vec<Check> {
        let pgvector = attempt("pgvector", "mend the database first", self.pgvector());
        <[_; 2]>::from(tokio::join!(self.model(), pgvector)).into()
    }

    async fn checks_at_start(&self) -> Vec<Check> {
        Vec::from_iter(self.pgvector().await)
    }

    async fn counts(&self, tenant: &TenantName) -> Result<Vec<(&'static str, i64)>> {
        let mut tx = self.retrieval.db.begin(self.retrieval.journal.tenant(tenant).await?).await?;
        let found = sql::query!(
            r#"SELECT coalesce(sum(passage_count), 0)::bigint AS "passages!",
                      (SELECT count(*) FROM retrieval.memories WHERE tenant_id = $1) AS "memories!"
               FROM retrieval.scopes WHERE tenant_id = $1"#,
            tx.tenant()
        );
        Ok(found
            .fetch_one(&mut *tx)
            .await
            .map(|found| vec![("memories", found.memories), ("passages", found.passages)])?)
    }
}

#[cfg(test)]
mod tests {
    use custody_runtime::observe::diagnostics::CheckStatus;

    use super::*;

    #[test]
    fn pgvector_before_0_8_4_gets_a_warning() {
        let is_sound = |version| judge_pgvector(version).status() == CheckStatus::Ok;
        assert_eq!(
            ["0.8.1", "0.8.3", "0.8.4", "0.8.10", "0.10.0", "1.0"].map(is_sound),
            [false, false, true, true, true, true]
        );
    }
}
