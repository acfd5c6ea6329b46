//! Where a view reads what is not in memory.

use custody_runtime::{
    Result,
    input::ids::TenantId,
    store::{Db, Tx},
};

pub trait Source: Send {
    fn tx(&mut self) -> impl Future<Output = Result<&mut Tx>> + Send;

    /// Gives the connection back, if it can do without. Call it before waiting for anything else.
    fn release(&mut self) {}
}

impl Source for Tx {
    async fn tx(&mut self) -> Result<&mut Tx> {
        Ok(self)
    }
}

/// A transaction for reading, which begins when it is first needed.
pub struct Reader {
    db: Db,
    tenant: TenantId,
    open: Option<Tx>,
}

impl Source for Reader {
    async fn tx(&mut self) -> Result<&mut Tx> {
        let tx = self.take().await?;
        Ok(self.open.insert(tx))
    }

    fn release(&mut self) {
        self.open = None;
    }
}

impl Reader {
    pub fn new(db: &Db, tenant: TenantId) -> Self {
        Self { db: db.clone(), tenant, open: None }
    }

    /// Returns another, with no transaction yet.
    pub fn another(&self) -> Self {
        Self::new(&self.db, self.tenant)
    }

    pub async fn take(&mut self) -> Result<Tx> {
        match self.open.take() {
            Some(tx) => Ok(tx),
            None => self.db.begin_by_index(self.tenant).await,
        }
    }
}
