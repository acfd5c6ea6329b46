//! Slots bound the memory that streams take. No member, and no tenant, can hold them all.

use std::{
    num::NonZeroU16,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use crate::{
    Error, Result,
    ids::{MemberId, TenantId},
};

type Holder = (TenantId, MemberId);

#[derive(Clone)]
pub struct Slots {
    setting: &'static str,
    count: usize,
    holders: Arc<Mutex<Vec<Holder>>>,
}

pub struct Slot {
    slots: Slots,
    holder: Holder,
}

impl Slots {
    pub fn new(setting: &'static str, count: NonZeroU16) -> Self {
        Self { setting, count: count.get().into(), holders: Arc::default() }
    }

    pub fn take(&self, tenant: TenantId, member: MemberId) -> Result<Slot> {
        let (mut holders, holder) = (self.holders(), (tenant, member));
        let of_tenant = || holders.iter().filter(|held| held.0 == tenant);
        let share = if holders.len() >= self.count {
            ""
        } else if of_tenant().count() >= (self.count * 3).div_ceil(4) {
            "one tenant's share of "
        } else if of_tenant().filter(|held| **held == holder).count() >= self.count.div_ceil(4) {
            "one member's share of "
        } else {
            holders.push(holder);
            return Ok(Slot { slots: self.clone(), holder });
        };
        Err(Error::overloaded(&format!("{share}{}", self.setting)).retry_after(Duration::from_secs(1)))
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
