//! The stored list of an MCP server's tools.
//!
//! A server may list its tools only to an account. So an administrator's refresh lists and stores them, and every
//! member is shown that copy. What the server lists to a member only decides whether that member's call is sent.

use std::sync::Arc;

use custody_openapi::Document;
use custody_runtime::{Error, Reason, Result, background::compute, peers::journal::Allowed, store::sql};
use serde_json::Value;
use url::Url;

use super::{Source, catalog::Catalog, documents::unreadable};
use crate::{
    Broker, binding,
    connection::Connect,
    credential::{Bounds, Credential},
    egress::address,
    mcp::{self, Line, Listed},
    secret::InHand,
};

/// Each tool's definition, with the secrets in its text redacted, and the digest that it had before.
type Tools = Vec<(Value, [u8; 32])>;

impl Source {
    pub(super) fn mcp_server(&self) -> Result<Option<Arc<Url>>> {
        let url = self.is_mcp.then(|| Url::parse(&self.document_url)).transpose();
        Ok(url.map_err(|_| Error::internal("a checked URL does not parse"))?.map(Arc::new))
    }

    pub(super) fn awaits_connection(&self) -> bool {
        self.document_digest.is_empty()
    }

    /// Has the server list its tools to an administrator. Returns them as they are stored, and as a catalog.
    pub(super) async fn list_tools(
        &self,
        broker: &Broker,
        permit: &Allowed,
        server: Arc<Url>,
    ) -> Result<(Vec<u8>, Arc<Catalog>)> {
        let listed = mcp::list_once(broker, self.line(broker, permit, server).await?).await?;
        let source = self.clone();
        let _parsing = broker.documents.parses.acquire().await;
        let listed = compute(move || {
            let redacted = listed.into_iter().map(|Listed { text, digest }| {
                let mut tool = serde_json::from_str(text.get()).unwrap_or_default();
                redact(&mut tool);
                (tool, digest)
            });
            let tools = Tools::from_iter(redacted);
            let stored = serde_json::to_vec(&tools).map_err(|_| Error::internal("tools cannot be written"))?;
            Ok((stored, source.catalog_of(&tools)?))
        });
        let (stored, catalog) = listed.await?;
        catalog.check_fit(&broker.settings).map(|()| (stored, catalog))
    }

    /// Returns a line with the source's binding, or else with the administrator's latest credential for the source.
    async fn line(&self, broker: &Broker, permit: &Allowed, server: Arc<Url>) -> Result<Line> {
        let destination = address::origin_of(&server);
        let own = Credential::of_source(&mut *permit.read().await?, permit.member, self.id).await?;
        let (stored, connect) = if let Some(id) = self.binding_id {
            (binding::for_sources(&mut *permit.read().await?, id).await?.secret_for(&destination)?, None)
        } else if let Some(own) = own.first() {
            let bounds = Bounds::find(&broker.db, permit.tenant, permit.member, own.id, None).await?;
            let (stored, connect) = Bounds::secret_for(bounds, &permit.principal, self.id, &destination)?;
            (Some(stored), connect)
        } else {
            (None, Some(Connect::new(&permit.principal, self.id, None)))
        };
        if stored.as_ref().is_some_and(|stored| stored.elsewhere(&broker.replicas.own).is_some()) {
            let remedy =
                "the binding's secret is only in another replica's memory; call again, or give the broker a Vault";
            return Err(Error::new(Reason::VaultRequired, remedy));
        }
        let hand = match stored {
            Some(stored) => Some(InHand::get(broker, stored).await?),
            None => None,
        };
        Ok(Line::new(server, hand, connect))
    }

    pub(super) async fn stored_tools(&self, broker: &Broker) -> Result<Arc<Catalog>> {
        let stored = sql::query_scalar!(
            "SELECT tools FROM credential_broker.sources WHERE tenant_id = $1 AND id = $2",
            self.tenant_id,
            self.id
        );
        let stored = stored.fetch_optional(&mut *broker.db.begin(self.tenant()).await?).await?;
        let stored = stored.ok_or_else(super::not_found)?;
        let source = self.clone();
        let _parsing = broker.documents.parses.acquire().await;
        compute(move || {
            let tools: Option<Tools> =
                stored.map(|json| serde_json::from_slice(&json)).transpose().map_err(unreadable)?;
            source.catalog_of(&tools.unwrap_or_default())
        })
        .await
    }

    fn catalog_of(&self, tools: &Tools) -> Result<Arc<Catalog>> {
        Ok(Arc::new(Catalog::new(self, Document::of_tools(tools).map_err(unreadable)?)))
    }
}

fn redact(value: &mut Value) {
    match value {
        Value::String(text) => *text = custody_redact::redact(text).as_str().to_owned(),
        Value::Array(items) => items.iter_mut().for_each(redact),
        Value::Object(fields) => fields.values_mut().for_each(redact),
        _ => {}
    }
}
