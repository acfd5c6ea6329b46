//! A service's process: its commands, its settings and certificates, and its start.

pub(crate) mod command;
pub(crate) mod context;
pub(crate) mod reload;
pub(crate) mod serve;
pub(crate) mod settings;
pub mod tls;
