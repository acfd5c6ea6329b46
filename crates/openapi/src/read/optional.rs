//! Decides whether an operation is worth offering without the optional secrets that it takes.

use super::Listed;
use crate::{Effect, names, plan::Plan, schema::Node};

/// A write with at least this many other arguments is useful without any optional secret.
const MANY_ARGUMENTS: usize = 10;

/// `plan` holds the arguments that are left, and `secrets` names those that were taken out.
pub(super) fn can_do_without(listed: &Listed<'_>, plan: &Plan, secrets: &[&str]) -> bool {
    if listed.effect() == Effect::Read {
        return true;
    }
    let graph = &plan.graph;
    let fields = plan.body.iter().flat_map(|body| graph.variants(body.schema)).flat_map(Node::shown_properties);
    let parameters = plan.parameters.iter().filter(|it| it.place.is_some()).map(|it| &it.name);
    let others: Vec<_> = parameters.chain(fields.map(|(name, _)| name)).take(MANY_ARGUMENTS).collect();
    others.len() == MANY_ARGUMENTS || !others.is_empty() && only_identify_the_caller(listed, &others, secrets)
}

/// A `client_secret` is usually another way for the caller to prove itself. Next to a `client_id`, or in an operation
/// about credentials, it is instead what the write stores or exchanges.
fn only_identify_the_caller(listed: &Listed<'_>, others: &[&String], secrets: &[&str]) -> bool {
    secrets.iter().all(|name| names::snake(name) == "client_secret")
        && others.iter().all(|name| !matches!(&*names::snake(name), "client_id" | "grant_type"))
        && !names::is_about_credentials(&listed.name)
        && !names::is_about_credentials(listed.path)
}
