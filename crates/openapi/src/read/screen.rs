//! Decides for each argument whether the model gives it, the broker fills it, or nobody does.

use super::{
    Listed,
    optional::can_do_without,
    security::{is_own, repeats},
};
use crate::{
    OmitCode, Place, Scheme,
    error::{Fault, quoted},
    headers,
    names::{self, Secret},
    plan::{BODY, Filled, Format, Parameter, Plan},
    schema::{Graph, Hidden, Need, Node, NodeId},
};

/// The most fields of a body that are examined as optional secrets.
const OPTIONAL_FIELDS: usize = 8;

/// An optional secret's name, and the fault to omit its operation with if that is no use without it.
type Optional = (String, Fault);

pub(super) fn screen(listed: &Listed<'_>, plan: &mut Plan, security: &[Vec<Scheme>]) -> Result<(), Fault> {
    let graph = plan.graph.clone();
    let mut repeated = Vec::new();
    let mut optional = Vec::new();
    for parameter in std::mem::take(&mut plan.parameters) {
        let Parameter { name, place, required, description, schema, .. } = &parameter;
        if security.iter().flatten().any(|scheme| is_own(scheme, &parameter)) || !is_settable(&parameter)? {
            continue;
        }
        match graph.judge(name, description, *schema) {
            Some(need) if place.is_some() && need.secret.is_some() && repeats(security, name, description) => {
                repeated.push((Filled { name: name.clone(), place: *place }, *required));
            }
            Some(need) if *required => return Err(omission(&need, name)),
            // Just drop an optional token or key, which many APIs allow on every operation.
            Some(need) if need.secret == Some(Secret::Token) => {}
            Some(need) => optional.push((name.clone(), omission(&need, name))),
            None => match &graph[*schema].needs {
                Some(need) if *required => return Err(omission(need, name)),
                Some(need) => optional.push((name.clone(), omission(need, name))),
                None => plan.parameters.push(parameter),
            },
        }
    }
    optional.extend(screen_body(plan, security, &mut repeated)?);
    let secrets: Vec<_> = optional.iter().map(|(name, _)| name.as_str()).collect();
    if let Some((_, fault)) = optional.first().filter(|_| !can_do_without(listed, plan, &secrets)) {
        return Err(fault.clone());
    }
    if let Some(fault) = plan.arguments().find_map(|it| Some(graph[it.schema].fault.as_ref()?.within(it.name))) {
        return Err(fault);
    }

    // Several optional credential arguments are alternative ways to send it, and servers refuse to get it twice.
    let only = repeated.len() == 1;
    // URLs get logged, so the secret goes in the query only if that is required.
    repeated.retain(|(filled, required)| *required || only && filled.place != Some(Place::Query));
    plan.filled = repeated.into_iter().map(|(filled, _)| filled).collect();
    let keys = security.iter().flatten().filter_map(|scheme| match scheme {
        Scheme::ApiKey { place: Place::Query | Place::Cookie, name } => Some(name.clone()),
        _ => None,
    });
    plan.reserved = keys.chain(plan.filled.iter().map(|filled| filled.name.clone())).collect();
    Ok(())
}

/// Screens the arguments of an MCP tool. The broker fills in none of them, and the graph already hides the optional
/// secrets.
pub(crate) fn screen_tool(graph: &Graph, schema: NodeId) -> Result<(), Fault> {
    match (&graph[schema].needs, &graph[schema].fault) {
        (Some(need), _) => Err(omission(need, &need.name)),
        (_, Some(fault)) => Err(Fault::clone(fault)),
        _ if !graph.allows(schema, "object") || !graph[graph.behind_references(schema)].keywords.is_object() => {
            Err(Fault::invalid("its `inputSchema` does not describe an object"))
        }
        _ => Ok(()),
    }
}

fn is_settable(parameter: &Parameter) -> Result<bool, Fault> {
    let forbidden = match parameter.place {
        Some(Place::Header) if headers::is_the_brokers(&parameter.name) => return Ok(false),
        Some(Place::Header) => headers::is_forbidden(&parameter.name),
        Some(Place::Query) => parameter.name == "_method",
        _ => false,
    };
    if forbidden && parameter.required {
        return Err(Fault::unsupported(format!("it requires {}, which a model may not set", quoted(&parameter.name))));
    }
    Ok(!forbidden)
}

/// Screens the body for secrets, and returns the optional ones among its own fields.
fn screen_body(
    plan: &mut Plan,
    security: &[Vec<Scheme>],
    repeated: &mut Vec<(Filled, bool)>,
) -> Result<Vec<Optional>, Fault> {
    let (graph, Some(body)) = (&*plan.graph, &mut plan.body) else { return Ok(Vec::new()) };
    if let Some(need) = graph.judge(BODY, "", body.schema) {
        return Err(omission(&need, BODY));
    }
    let root = &graph[graph.behind_references(body.schema)];
    let is_filled = |name: &String, need: &Need| {
        let description = graph.description(root.properties[name].schema);
        // A JSON body usually describes a resource, so a token in it is not the caller's own unless the document says
        // so.
        let plausible = body.format != Format::Json || names::snake(description).starts_with("authentication");
        need.name == *name && need.secret.is_some() && plausible && repeats(security, name, description)
    };
    let filled: Vec<_> = withheld(root).take(64).filter(|(name, need)| is_filled(name, need)).map(|it| it.0).collect();
    let is_required = |name: &String| root.required.binary_search(name).is_ok();

    if let Some(need) = &root.needs {
        let unfilled = withheld(root).find(|(name, _)| is_required(name) && !filled.contains(name));
        if let Some((_, need)) = unfilled {
            return Err(omission(need, BODY));
        }
        if !filled.contains(&&need.name) || root.children(|_| true).any(|child| graph[child].needs.is_some()) {
            return Err(omission(need, BODY));
        }
        body.required &= root.required.iter().any(|name| !filled.contains(&name));
    }
    repeated.extend(filled.iter().map(|name| (Filled { name: (*name).clone(), place: None }, is_required(name))));
    let others = graph.variants(body.schema).flat_map(withheld);
    let optional = others.filter(|(name, need)| need.name == **name && !filled.contains(name));
    Ok(optional.take(OPTIONAL_FIELDS).map(|(name, need)| (name.clone(), omission(need, BODY))).collect())
}

fn withheld(node: &Node) -> impl Iterator<Item = (&String, &Need)> {
    node.withheld.iter().filter_map(|name| match &node.properties[name].hidden {
        Some(Hidden::Secret(need)) => Some((name, &**need)),
        _ => None,
    })
}

fn omission(need: &Need, argument: &str) -> Fault {
    let (code, what) = match need.secret {
        Some(_) => (OmitCode::Secret, "a secret"),
        None => (OmitCode::FreeFormCredential, "a free-form object that could hold credentials"),
    };
    let within = if need.name == argument { String::new() } else { format!(" in {}", quoted(argument)) };
    Fault { code, reason: format!("it asks for {}{within}, {what}", quoted(&need.name)) }
}
