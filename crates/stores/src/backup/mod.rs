//! Backups. A *place* is a folder or a bucket that holds any number of one fleet's backups, which share their objects.
//! docs/backups.md gives the layout.

mod copy;
mod make;
mod manifest;
mod place;
mod prune;
mod sealing;

pub use self::{
    make::{Made, Request, make},
    manifest::{Backup, Manifest},
    place::Place,
    prune::{Pruned, prune},
    sealing::{Identities, Recipient},
};
pub(crate) use self::{
    make::{fitting_backups, lock, write},
    manifest::{DUMP, List},
};
