//! Counters that a service keeps itself. A name is fixed in the source, and there are no labels,
//! so no content can reach a metric.

use opentelemetry::global;

pub fn count(name: &'static str, amount: u64) {
    global::meter("custody").u64_counter(name).build().add(amount, &[]);
}
