//! The Library: items, each with versions that never change. `access::item` decides who may read them.
//!
//! A file's objects are written before the row that names them. Deleting an item ends access to it, but removes neither
//! its rows nor its objects.

mod download;
mod files;
mod grpc;
pub mod index;
mod link;
mod list;
pub mod mount;
mod share;
mod sharing_grpc;
mod upload;
mod write;

use custody_runtime::{
    input::ids::{ItemId, MemberId},
    record::audit::{Action, Actor, Event, Resource},
    store::Tx,
};
use uuid::Uuid;

pub use files::{Files, Sweep, UPLOADS};
pub use write::mark_deleted;

fn event(tx: &Tx, member: MemberId, action: Action, item: Uuid) -> Event {
    Event::new(tx, Actor::Member(member), action, Resource::Item(ItemId(item)))
}
