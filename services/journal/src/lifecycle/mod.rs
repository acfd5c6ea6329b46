//! Retention, holds, orders, and what follows a restore.
//!
//! An order is split into parcels twice: first to count rows for its plan, and again to do the work once it is
//! approved. Each step commits with the parcels that it makes, and each report with its counts, so a crash only delays
//! an order.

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
