//! Parses a path template so that no request made from it can leave the server's base path.

use std::collections::HashSet;

use crate::{
    call::{encode_literal, leaves_its_place},
    error::{Fault, quoted},
    plan::{Parameter, Piece, Template},
};

const PATH_BYTES: usize = 2048;

/// Parses a path's template, and drops the path parameters that it does not use.
pub(super) fn parse(path: &str, parameters: &mut Vec<Parameter>) -> Result<Template, Fault> {
    if path.len() > PATH_BYTES || path.contains(char::is_control) || path.contains('\\') {
        return Err(Fault::invalid("the path is over 2,048 bytes, or has a backslash or control character"));
    }
    // A fragment only tells apart operations that share a path.
    let path = path.split_once('#').map_or(path, |(path, _)| path);
    let (path, query) = path.split_once('?').unwrap_or((path, ""));
    if query.contains(['{', '}']) {
        return Err(Fault::unsupported("the path has a variable in a query"));
    }
    let path = path.strip_prefix('/').ok_or_else(|| Fault::invalid("the path does not start with `/`"))?;
    if path.starts_with('/') || path.contains("//") || leaves_its_place(path) {
        return Err(Fault::invalid("the path has an empty, `.` or `..` segment"));
    }
    let segments = path.split('/').map(pieces).collect::<Result<Vec<_>, _>>()?;

    let mut variables = HashSet::new();
    for piece in segments.iter().flatten() {
        let Piece::Variable(name) = piece else { continue };
        if !parameters.iter().any(|parameter| parameter.place.is_none() && parameter.name == *name) {
            return Err(Fault::invalid(format!("no parameter describes {} in the path", quoted(name))));
        }
        variables.insert(name);
    }
    parameters.retain(|parameter| parameter.place.is_some() || variables.contains(&parameter.name));
    Ok(Template { segments, query: encode_literal(query) })
}

fn pieces(mut segment: &str) -> Result<Vec<Piece>, Fault> {
    let unbalanced = || Fault::invalid("the path has an unbalanced brace");
    let mut pieces = Vec::new();
    while !segment.is_empty() {
        if let Some(rest) = segment.strip_prefix('{') {
            let (name, after) = rest.split_once('}').ok_or_else(unbalanced)?;
            pieces.push(Piece::Variable(name.into()));
            segment = after;
        } else {
            let (literal, after) = segment.split_at(segment.find('{').unwrap_or(segment.len()));
            if literal.contains('}') {
                return Err(unbalanced());
            }
            pieces.push(Piece::Literal(encode_literal(literal)));
            segment = after;
        }
    }
    Ok(pieces)
}
