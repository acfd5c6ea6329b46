//! Detects the kinds `secret` and `url_credential`.

pub(crate) mod assignment;
pub(crate) mod block;
mod extent;
mod formats;
pub(crate) mod name;
mod position;
pub(crate) mod value;

use crate::Finding;

pub(crate) fn scan(text: &str, found: &mut Vec<Finding>) {
    position::scan(text, found);
    assignment::scan(text, found);
    formats::scan(text, found);
}
