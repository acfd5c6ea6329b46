//! Retrieval's own checks and counts.

use custody_runtime::{
    Result,
    input::names::TenantName,
    observe::diagnostics::{Check, Diagnose, attempt, ok, warning},
    store::sql,
};

use crate::Retrieval;

pub struct Examiner {
    pub retrieval: Retrieval,
}

impl Examiner {
    async fn model(&self) -> Check {
        let Some(encoder) = &self.retrieval.models.queries else {
            return warning("model", "there is none, so search is by keyword only", "set `[service.model]`");
        };
        let embed = async {
            let dimensions = encoder.of_query("A trial.".to_owned()).await?.vector.size();
            Ok(ok("model", format!("{} gives vectors of {dimensions} dimensions", encoder.model())))
        };
        attempt("model", "check the files in service.model.folder, and the replica's processor time", embed).await
    }
}

#[tonic::async_trait]
impl Diagnose for Examiner {
    async fn checks(&self) -> Vec<Check> {
        vec![self.model().await]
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
