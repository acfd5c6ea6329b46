//! What commits together with a change: its audit event, its act for the ledger, and the origins of derived rows.

pub mod audit;
pub mod ledger;
pub mod origins;
