//! Retrieval's own checks and counts.

use custody_runtime::{
    Result,
    diagnostics::{Check, Diagnose, attempt, ok, warning},
    names::TenantName,
    peer::{self, Peer},
};

use crate::Retrieval;

pub struct Examiner {
    pub retrieval: Retrieval,
    pub journal: Peer,
}

#[tonic::async_trait]
impl Diagnose for Examiner {
    async fn checks(&self) -> Vec<Check> {
        let Some(encoder) = &self.retrieval.encoder else {
            return vec![warning("model", "there is none, so search is by keyword only", "set `[service.model]`")];
        };
        let embed = async {
            let dimensions = encoder.embed("A trial.".to_owned()).await?.as_slice().len();
            Ok(ok("model", format!("{} gives vectors of {dimensions} dimensions", encoder.model())))
        };
        vec![attempt("model", "check the files in service.model.folder, and the replica's processor time", embed).await]
    }

    async fn counts(&self, tenant: &TenantName) -> Result<Vec<(&'static str, i64)>> {
        let mut tx = self.retrieval.db.begin(peer::tenant_id(self.journal.clone(), tenant).await?).await?;
        let passages = sqlx::query_scalar!(
            r#"SELECT coalesce(sum(passage_count), 0)::bigint AS "passages!" FROM retrieval.scopes WHERE tenant_id = $1"#,
            tx.tenant().0
        );
        Ok(vec![("passages", passages.fetch_one(&mut *tx).await?)])
    }
}
