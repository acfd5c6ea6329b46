//! A pod's volumes, as folders.

use std::{
    fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{cluster::Api, json::Object};

/// The pod's own address, in place of the wildcard on which it would listen.
pub fn on_loopback(text: &str, address: Ipv4Addr) -> String {
    text.replace("0.0.0.0:", &format!("{address}:"))
}

/// Returns the volume's folder, or nothing while it lacks an object or a key. `folder` is the pod's, and its parent
/// the node's.
pub async fn prepare(
    api: &Api,
    pod: &Value,
    volume: &Value,
    folder: &Path,
    address: Ipv4Addr,
) -> Result<Option<PathBuf>> {
    let path = match volume["persistentVolumeClaim"]["claimName"].as_str() {
        Some(claim) => folder.with_file_name(format!("{}.{claim}", pod.namespace())),
        None => folder.join(format!("volume-{}", volume["name"].text())),
    };
    if !["persistentVolumeClaim", "emptyDir", "projected"].iter().any(|kind| volume.get(kind).is_some()) {
        bail!("this kind of volume is not understood here: {volume}");
    }
    fs::create_dir_all(&path)?;
    for source in volume["projected"]["sources"].items() {
        let Some(files) = project(api, pod, source).await? else { return Ok(None) };
        for (name, text) in files {
            fs::write(path.join(name), on_loopback(&text, address))?;
        }
    }
    Ok(Some(path))
}

async fn project(api: &Api, pod: &Value, source: &Value) -> Result<Option<Vec<(String, String)>>> {
    let base = format!("/api/v1/namespaces/{}", pod.namespace());
    let (kind, source) = source.entries().next().expect("a source");
    let data = match kind.as_str() {
        "configMap" => api.get(&format!("{base}/configmaps/{}", source["name"].text())).await?["data"].take(),
        "secret" => decoded(&api.get(&format!("{base}/secrets/{}", source["name"].text())).await?)?,
        "serviceAccountToken" => {
            let path = format!("{base}/serviceaccounts/{}/token", pod["spec"]["serviceAccountName"].text());
            let token = api.create(&path, json!({})).await?["status"]["token"].take();
            return Ok(Some(vec![(source["path"].text().into(), token.text().into())]));
        }
        "downwardAPI" => {
            let text = match source["items"][0]["fieldRef"]["fieldPath"].text() {
                "metadata.namespace" => pod.namespace(),
                "metadata.annotations['custody/settings']" => pod["metadata"]["annotations"]["custody/settings"].text(),
                other => bail!("the field {other} is not understood here"),
            };
            return Ok(Some(vec![(source["items"][0]["path"].text().into(), text.into())]));
        }
        _ => bail!("a source of the kind {kind} is not understood here"),
    };
    Ok(match source["items"].items() {
        [] => data.is_object().then(|| data.entries().map(|(key, text)| (key.clone(), text.text().into())).collect()),
        items => {
            let file = |item: &Value| Some((item["path"].text().into(), data[item["key"].text()].as_str()?.into()));
            items.iter().map(file).collect()
        }
    })
}

/// A Secret's data, as text. Null if it has none.
pub fn decoded(secret: &Value) -> Result<Value> {
    let mut data = Value::Null;
    for (key, value) in secret["data"].entries() {
        data[key] = String::from_utf8(BASE64_STANDARD.decode(value.text())?)?.into();
    }
    Ok(data)
}
