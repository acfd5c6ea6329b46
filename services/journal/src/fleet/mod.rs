//! The handlers that only the fleet's own services call, and the journal's own share of each order.

mod access;
mod index_feed;
mod parcels;
mod redaction_policy;
mod steward;
