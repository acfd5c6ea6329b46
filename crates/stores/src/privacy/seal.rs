//! Anchors the page in the trail, and verifies such an anchor.
//!
//! The page's digest is given as the reference of an erasure, whose receipt the signed trail anchors. The check's own
//! tenant is already erased when the page is written, so this erases a second, empty tenant, which the page names.

use anyhow::{Context, Result, ensure};
use custody_client::{
    Operator,
    proto::journal::v1::{Order, OrderKind, OrderState, target::Target as Named},
};
use custody_trail::{Keys, anchor};
use futures::TryStreamExt;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{orders, plant::ADMINISTRATOR};

pub const UNSIGNED: &str = "no key signs the checkpoints";

/// The start of the tag that names the anchoring tenant. It must match report.html.
const NAMES_TENANT: &str = r#"<meta name="custody-seal" content=""#;

pub struct Seal {
    pub tenant: String,
    pub order: Order,
    /// The position of the receipt's event in that tenant's trail.
    pub position: i64,
}

fn reference(page: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(page)))
}

impl Seal {
    pub async fn make(operator: &Operator, tenant: &str, page: &[u8], keys: Option<&Keys>) -> Result<Self> {
        let keys = keys.context(UNSIGNED)?;
        operator.create_tenant(tenant, ADMINISTRATOR).await?;
        orders::erase(&operator.governance(tenant)?, Named::Tenant(true), &reference(page)).await?;
        Self::find(operator, tenant, page, keys).await
    }

    /// The tenant that a page names.
    pub fn tenant_of(page: &[u8]) -> Result<String> {
        let text = String::from_utf8_lossy(page);
        let named = text.split_once(NAMES_TENANT).and_then(|(_, rest)| rest.split_once('"'));
        Ok(named.context("this is not an anchored page of a privacy check")?.0.to_owned())
    }

    pub async fn find(operator: &Operator, tenant: &str, page: &[u8], keys: &Keys) -> Result<Self> {
        let governance = operator.governance(tenant)?;
        let listed: Vec<_> = governance.list_orders(OrderKind::Erasure).try_collect().await?;
        let first = listed.iter().rfind(|order| order.state() == OrderState::Complete);
        let order = governance.get_order(&first.context("the trail anchors no page under this name")?.id).await?;
        let position = anchor(&governance, &order, keys).await?;
        // Read the reference from the receipt, since the trail does not cover the order's other fields.
        let receipt: Value = serde_json::from_str(&order.receipt)?;
        ensure!(receipt["reference"] == reference(page), "the page has been changed since the trail anchored it");
        Ok(Self { tenant: tenant.to_owned(), order, position })
    }
}
