//! Metrics that a service keeps itself. Names and labels are fixed in the source, so no content can reach one.

use custody_tls::{Identity, Reloading, Validity};
use opentelemetry::{KeyValue, global};
use tokio::sync::watch;

use crate::process::reload::Reloads;

#[derive(Clone, Copy)]
pub struct Counter(pub &'static str);

impl Counter {
    pub fn add(self, amount: u64) {
        global::meter("custody").u64_counter(self.0).build().add(amount, &[]);
    }
}

/// Defines a service's counters, and the list `ALL`. The runtime starts each of those at zero, so that its first
/// increment shows.
#[macro_export]
macro_rules! counters {
    ($($constant:ident = $name:literal;)*) => {
        $(pub const $constant: $crate::observe::metrics::Counter = $crate::observe::metrics::Counter($name);)*
        pub const ALL: &[$crate::observe::metrics::Counter] = &[$($constant),*];
    };
}

/// A gauge that is 1 or 0.
pub fn flag(name: &'static str, read: impl Fn() -> bool + Send + Sync + 'static) {
    gauge(name, "", move || [(None, read().into())]);
}

/// Registers a gauge. `read` returns each value, with its label if it has one.
pub fn gauge<I: IntoIterator<Item = (Option<KeyValue>, f64)>>(
    name: &'static str,
    unit: &'static str,
    read: impl Fn() -> I + Send + Sync + 'static,
) {
    let meter = global::meter("custody");
    let gauge = meter.f64_observable_gauge(name).with_unit(unit);
    gauge
        .with_callback(move |out| read().into_iter().for_each(|(label, value)| out.observe(value, label.as_slice())))
        .build();
}

pub(crate) fn start(
    counters: &[Counter],
    identity: &Reloading<Identity>,
    reloads: &Reloads,
    ready: watch::Receiver<bool>,
) {
    counters.iter().for_each(|counter| counter.add(0));
    flag("custody.ready", move || *ready.borrow());
    let reloads = reloads.clone();
    flag("custody.reload.failing", move || reloads.failure().is_some());
    let remaining: fn(Validity) -> _ = Validity::remaining;
    for (name, time) in
        [("custody.certificate.expiry", remaining), ("custody.certificate.lifetime", Validity::lifetime)]
    {
        let identity = identity.clone();
        let point =
            move |(which, validity)| (Some(KeyValue::new("certificate", which)), time(validity).as_secs() as f64);
        gauge(name, "s", move || identity.current().validities().map(point));
    }
}
