//! Reading Kubernetes objects.

use serde_json::Value;

pub trait Object {
    /// Empty if it is no string.
    fn text(&self) -> &str;
    /// Empty if it is no array.
    fn items(&self) -> &[Value];
    /// Empty if it is no map.
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)>;
    fn name(&self) -> &str;
    fn namespace(&self) -> &str;
    fn component(&self) -> &str;
    /// The pod that it is or makes.
    fn pod(&self) -> Option<&Value>;
}

impl Object for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    fn namespace(&self) -> &str {
        self["metadata"]["namespace"].text()
    }

    fn component(&self) -> &str {
        self["metadata"]["labels"]["app.kubernetes.io/component"].text()
    }

    fn pod(&self) -> Option<&Value> {
        if self["kind"] == "Pod" { Some(self) } else { self["spec"].get("template") }
    }
}

/// Whether `labels` has all of `wanted`.
pub fn has_labels(labels: &Value, wanted: &Value) -> bool {
    wanted.entries().all(|(key, value)| labels[key] == *value)
}

/// The number of a container's port, which may be given by name.
pub fn port_of(container: &Value, port: &Value) -> Option<u16> {
    let named = container["ports"].items().iter().find(|one| one["name"] == *port);
    named.map_or(port, |one| &one["containerPort"]).as_u64()?.try_into().ok()
}
