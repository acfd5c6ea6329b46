//! The bottom layer: rows, value types and queues that several features share. Nothing here decides who may do what.

pub mod acts;
pub mod agent_rule;
pub mod conversation;
pub mod counters;
pub mod directory;
pub mod due;
pub mod grant;
pub mod holds;
pub mod index_work;
pub mod item;
pub mod member;
pub mod parcels;
pub mod project;
pub mod project_event;
pub mod redaction;
pub mod resource;
pub mod retention;
pub mod run;
pub mod settings;
pub mod span;
pub mod task;
pub mod usage;
pub mod valkey;
pub mod wake;
