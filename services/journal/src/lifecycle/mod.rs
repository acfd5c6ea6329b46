//! Retention, holds and orders.
//!
//! An order is cut into parcels twice: to count them for its plan, and once it is approved to carry them out. Each
//! step commits with the parcels that it makes, and each report with its counts, so a crash only delays it.

mod change;
mod counts;
mod export;
mod grpc;
mod hold;
mod order;
pub mod parcel;
mod passing;
pub mod purge;
mod receipt;
pub mod replay;
pub mod retention;
mod review;
mod steps;
mod steward;
mod target;

pub use change::needs_second_person;
pub use parcel::{PARCELS, follow_retractions};
pub use passing::pass;
pub use steps::{Driver, ORDERS};
