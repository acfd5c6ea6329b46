//! Slots bound the memory that streams take. No member, and no tenant, can hold them all.

use std::{
    num::NonZeroU16,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use custody_runtime::{
    Error, Result,
    ids::{MemberId, TenantId},
};

use crate::access::Permit;

type Holder = (TenantId, MemberId);

#[derive(Clone)]
pub struct Slots {
    count: usize,
    holders: Arc<Mutex<Vec<Holder>>>,
}

pub struct Slot {
    slots: Slots,
    holder: Holder,
}

impl Slots {
    pub fn new(count: NonZeroU16) -> Self {
        Self { count: count.get().into(), holders: Arc::default() }
    }

    pub fn take(&self, permit: &Permit) -> Result<Slot> {
        let (mut holders, holder) = (self.holders(), (permit.tenant, permit.member));
        let of_tenant = || holders.iter().filter(|(tenant, _)| *tenant == permit.tenant);
        let full = if holders.len() >= self.count {
            "service.transfers"
        } else if of_tenant().count() >= (self.count * 3).div_ceil(4) {
            "one tenant's share of service.transfers"
        } else if of_tenant().filter(|held| **held == holder).count() >= self.count.div_ceil(4) {
            "one member's share of service.transfers"
        } else {
            holders.push(holder);
            return Ok(Slot { slots: self.clone(), holder });
        };
        Err(Error::overloaded(full).retry_after(Duration::from_secs(1)))
    }

    fn holders(&self) -> MutexGuard<'_, Vec<Holder>> {
        self.holders.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut holders = self.slots.holders();
        if let Some(place) = holders.iter().position(|holder| *holder == self.holder) {
            holders.swap_remove(place);
        }
    }
}
