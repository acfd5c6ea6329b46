//! Certificates, and other files, that can be replaced while a program runs. Internal.

mod any_name;
mod certificate;
mod channel;
mod identity;
mod reloading;

pub use any_name::client_for_any_name;
pub use certificate::{Validity, may_serve, sole_uri};
pub use channel::channel;
pub use identity::{Identity, Named, authorities};
pub use reloading::{Files, Reloading};
