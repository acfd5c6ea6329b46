//! Grants: what a member lets a run touch. A grant is written once, and all of a task's runs share one.

use std::{collections::HashSet, time::Duration};

use ResourceKind::{Artifact, Conversation, Document, Workspace};
use custody_proto::journal::v1::{self as pb, Effect, ResourceKind};
use custody_runtime::{
    Error, Result,
    input::{
        ids::{self, MemberId},
        limits::{Limits, require, within},
    },
    store::{Tx, column, sql},
};
use uuid::Uuid;

use super::{
    resource::{Target, Use},
    span,
};

const USUAL_LIFETIME: Duration = Duration::from_secs(3600);

pub struct Grant {
    pub uses: Vec<Use>,
    disclosed: HashSet<(ResourceKind, Uuid)>,
    lifetime: Duration,
    correlation: Option<Uuid>,
}

impl Grant {
    pub fn parse(limits: &Limits, field: &str, grant: &pb::Grant) -> Result<Self> {
        let pb::Grant { id: _, allowances, lifetime, correlation_id } = grant;
        within(format!("{field}.allowances"), allowances.len(), "grant_resources", limits.grant_resources)?;
        let mut uses = Vec::new();
        let mut named = HashSet::new();
        let mut disclosed = HashSet::new();
        for (index, allowance) in allowances.iter().enumerate() {
            let field = format!("{field}.allowances[{index}]");
            let target = Target::parse(&format!("{field}.resource"), allowance.resource.as_ref())?;
            if !named.insert((target.kind, target.id)) {
                return Err(Error::invalid(
                    field,
                    "names a resource again; give it one allowance, with all its effects",
                ));
            }
            if allowance.disclose {
                let fits = matches!(target.kind, Conversation | Workspace | Document | Artifact);
                require(
                    fits,
                    format_args!("{field}.disclose"),
                    "is only for a conversation, a workspace, a document or an artifact",
                )?;
                disclosed.insert((target.kind, target.id));
            }
            uses.extend(parse_effects(&field, &target, allowance)?);
        }
        Ok(Self {
            uses,
            disclosed,
            lifetime: span::limited(
                &format!("{field}.lifetime"),
                *lifetime,
                USUAL_LIFETIME,
                "run_lifetime",
                limits.run_lifetime,
            )?,
            correlation: ids::parse_optional(&format!("{field}.correlation_id"), correlation_id)?,
        })
    }

    pub async fn store(&self, tx: &mut Tx, member: MemberId) -> Result<Uuid> {
        let id = sql::query_scalar!(
            "WITH made AS (INSERT INTO journal.run_grants (member_id, correlation_id, lifetime_seconds)
                           VALUES ($1, $2, $3) RETURNING id),
                  allowed AS (INSERT INTO journal.allowances (grant_id, kind, resource_id, effect, revision, digest, credential_id, disclosed)
                              SELECT * FROM made,
                                   unnest($4::integer[], $5::uuid[], $6::integer[], $7::bigint[], $8::bytea[], $9::uuid[], $10::boolean[]))
             SELECT id FROM made",
            member,
            self.correlation,
            self.lifetime.as_secs_f64(),
            &column(&self.uses, |one| one.target.kind as i32),
            &column(&self.uses, |one| one.target.id),
            &column(&self.uses, |one| one.effect as i32),
            &column(&self.uses, |one| one.target.revision) as _,
            &column(&self.uses, |one| one.target.digest.clone()) as _,
            &column(&self.uses, |one| one.credential) as _,
            &Vec::from_iter(self.uses.iter().map(|one| self.disclosed.contains(&(one.target.kind, one.target.id)))),
        );
        Ok(id.fetch_one(&mut **tx).await?)
    }
}

fn parse_effects(field: &str, target: &Target, allowance: &pb::Allowance) -> Result<Vec<Use>> {
    let effects = HashSet::<_>::from_iter(allowance.effects.iter().copied());
    let has = |effect: Effect| effects.contains(&effect.into());
    let problem = match target.kind {
        _ if effects.is_empty() => "must hold at least one effect",
        ResourceKind::Workspace if has(Effect::Write) && !has(Effect::Read) => {
            "must hold read as well, since a save reads the workspace"
        }
        ResourceKind::Memories if has(Effect::Write) && !has(Effect::Read) => {
            "must hold read as well, since a write returns the memory"
        }
        ResourceKind::Conversation if has(Effect::Write) && target.revision.is_some() => {
            "cannot hold write, for a conversation at a stated revision"
        }
        _ => {
            let parse = |effect| Use::new([field, "effects"], target.clone(), effect, &allowance.credential_id);
            return effects.into_iter().map(parse).collect();
        }
    };
    Err(Error::invalid(format!("{field}.effects"), problem))
}

pub async fn load(tx: &mut Tx, id: Uuid) -> Result<pb::Grant> {
    let tenant = tx.tenant().0;
    let grant = sql::query!(
        "SELECT correlation_id, lifetime_seconds FROM journal.run_grants WHERE tenant_id = $1 AND id = $2",
        tenant,
        id
    );
    let grant = grant.fetch_one(&mut **tx).await?;
    let rows = sql::query!(
        r#"SELECT kind, resource_id, revision, digest, credential_id, disclosed, array_agg(effect ORDER BY effect) AS "effects!"
           FROM journal.allowances WHERE tenant_id = $1 AND grant_id = $2 GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 1, 2"#,
        tenant,
        id,
    );
    let allowances = rows.fetch_all(&mut **tx).await?.into_iter().map(|row| {
        let kind = row.kind.try_into().unwrap_or_default();
        let target = Target { kind, id: row.resource_id, revision: row.revision, digest: row.digest };
        let credential_id = row.credential_id.map(|id| id.urn().to_string()).unwrap_or_default();
        pb::Allowance {
            resource: Some(target.into_proto()),
            effects: row.effects,
            credential_id,
            disclose: row.disclosed,
        }
    });
    Ok(pb::Grant {
        id: id.to_string(),
        allowances: allowances.collect(),
        lifetime: span::of_seconds(grant.lifetime_seconds),
        correlation_id: ids::text_or_empty(grant.correlation_id),
    })
}
