//! Bounds the calls in progress, and the bytes of their requests. The last quarter of each bound is kept for tenants
//! that hold little, so one tenant's flood leaves the others served.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::{Error, Result, names::TenantName};

/// `None` stands for operators and the fleet's own services.
pub(super) type Holder = Option<TenantName>;

pub(super) struct Budget {
    setting: &'static str,
    most: usize,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    total: usize,
    by: HashMap<Holder, usize>,
}

/// It is given back when it is dropped.
pub(super) struct Share<'a> {
    budget: &'a Budget,
    holder: &'a Holder,
    amount: usize,
}

impl Budget {
    pub fn new(setting: &'static str, most: usize) -> Self {
        Self { setting, most, held: Mutex::default() }
    }

    /// A request that is larger than the bound gets in when it is nearly alone.
    pub fn take<'a>(&'a self, holder: &'a Holder, amount: usize) -> Result<Share<'a>> {
        let mut held = self.held();
        let own = held.by.get(holder).copied().unwrap_or_default();
        let room = if own <= self.most / 16 { self.most } else { self.most - self.most / 4 };
        if held.total + amount.min(self.most.div_ceil(2)) > room {
            return Err(Error::overloaded(self.setting));
        }
        held.total += amount;
        held.by.insert(holder.clone(), own + amount);
        Ok(Share { budget: self, holder, amount })
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        let mut held = self.budget.held();
        held.total -= self.amount;
        match held.by.get_mut(self.holder) {
            Some(own) if *own > self.amount => *own -= self.amount,
            _ => _ = held.by.remove(self.holder),
        }
    }
}
