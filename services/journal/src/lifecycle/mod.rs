//! Retention, holds, orders, and what follows a restore.
//!
//! An order is cut into parcels twice: to count them for its plan, and once it is approved to carry them out. Each
//! step commits with the parcels that it makes, and each report with its counts, so a crash only delays it.

mod change;
mod counts;
pub mod export;
mod grpc;
mod hold;
mod order;
pub mod parcel;
pub mod purge;
pub mod rebuild;
mod receipt;
mod replay;
pub mod restore;
mod retention;
mod review;
mod steps;
mod target;

pub use steps::{Driver, ORDERS};
