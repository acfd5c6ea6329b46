//! A real control plane: etcd, kube-apiserver and the controllers that make pods. It has no node.

use std::{fs, net::SocketAddr, sync::Arc};

use anyhow::{Result, ensure};
use custody_tests::eventually;
use reqwest::{Certificate, Client, Method, StatusCode};
use serde_json::{Value, json};
use tempfile::TempDir;
use uuid::Uuid;

use super::{
    helm::{Helm, NAMESPACE},
    json::Object,
    loopback::Loopback,
    tools::{Server, openssl},
};

/// With no metrics, an autoscaler only keeps a Deployment within its bounds.
const CONTROLLERS: &str = "deployment,replicaset,statefulset,job,cronjob,horizontalpodautoscaling,disruption,garbagecollector,\
                           serviceaccount,root-ca-cert-publisher";

pub struct Cluster {
    _servers: [Server; 3],
    pub api: Api,
    pub loopback: Arc<Loopback>,
    kubeconfig: String,
    _folder: TempDir,
}

impl Cluster {
    /// It has the namespace of the release, and `assistant` for clients.
    pub async fn start() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let loopback = Loopback::claim()?;
        let token = Uuid::new_v4().to_string();
        let path = folder.path();
        let host = loopback.address(0, 1);
        let certify = format!(
            "req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout key -out certificate
             -subj /CN=apiserver -addext subjectAltName=IP:{host},DNS:kubernetes.default.svc"
        );
        openssl(path, &certify).await?;
        fs::write(path.join("tokens"), format!("{token},admin,admin,system:masters"))?;
        let certificate = path.join("certificate");
        let kubeconfig = json!({
            "current-context": "test",
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
            "clusters": [{
                "name": "test",
                "cluster": { "server": format!("https://{host}:6443"), "certificate-authority": certificate },
            }],
            "users": [{ "name": "test", "user": { "token": token } }],
        });
        fs::write(path.join("kubeconfig"), kubeconfig.to_string())?;

        let etcd = format!(
            "etcd --data-dir data --listen-client-urls http://{host}:2379 --advertise-client-urls http://{host}:2379
             --listen-peer-urls http://{host}:2380 --initial-advertise-peer-urls http://{host}:2380
             --initial-cluster default=http://{host}:2380"
        );
        let apiserver = format!(
            "kube-apiserver --etcd-servers=http://{host}:2379 --bind-address={host} --advertise-address={host}
             --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/16 --tls-cert-file=certificate
             --tls-private-key-file=key --token-auth-file=tokens --authorization-mode=RBAC
             --service-account-key-file=certificate --service-account-signing-key-file=key
             --service-account-issuer=https://kubernetes.default.svc"
        );
        let controllers = format!(
            "kube-controller-manager --kubeconfig=kubeconfig --secure-port=0 --leader-elect=false
             --root-ca-file=certificate --kube-api-qps=200 --horizontal-pod-autoscaler-sync-period=2s
             --controllers={CONTROLLERS}"
        );
        let mut etcd = Server::start(path, &etcd).await?;
        let mut apiserver = Server::start(path, &apiserver).await?;
        let client = Client::builder().no_proxy().tls_certs_only([Certificate::from_pem(&fs::read(certificate)?)?]);
        let api = Api { client: client.build()?, address: (host, 6443).into(), token };
        eventually("the API server is ready", async || {
            etcd.check().and(apiserver.check())?;
            Ok(api.get("/readyz").await.ok())
        })
        .await?;
        let _servers = [Server::start(path, &controllers).await?, apiserver, etcd];

        let cluster =
            Self { _servers, api, loopback: loopback.into(), kubeconfig: kubeconfig.to_string(), _folder: folder };
        cluster.add_namespace(NAMESPACE).await?;
        cluster.add_namespace("assistant").await?;
        Ok(cluster)
    }

    /// It enforces the `restricted` level of pod security.
    pub async fn add_namespace(&self, name: &str) -> Result<()> {
        let labels = json!({ "pod-security.kubernetes.io/enforce": "restricted" });
        self.api.create("/api/v1/namespaces", json!({ "metadata": { "name": name, "labels": labels } })).await?;
        let account = format!("/api/v1/namespaces/{name}/serviceaccounts/default");
        eventually("the controllers run", async || Ok(self.api.get(&account).await?.get("kind").map(drop))).await
    }

    /// Lets it store the objects of cert-manager and the Prometheus operator, whatever their fields.
    pub async fn add_custom_kinds(&self) -> Result<()> {
        let monitoring = "monitoring.coreos.com";
        for (group, kind) in
            [("cert-manager.io", "Certificate"), (monitoring, "PodMonitor"), (monitoring, "PrometheusRule")]
        {
            let plural = format!("{}s", kind.to_lowercase());
            let schema = json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
            let version =
                json!({ "name": "v1", "served": true, "storage": true, "schema": { "openAPIV3Schema": schema } });
            let definition = json!({
                "metadata": { "name": format!("{plural}.{group}") },
                "spec": { "group": group, "scope": "Namespaced", "names": { "kind": kind, "plural": plural }, "versions": [version] },
            });
            self.api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition).await?;
            eventually("the kind is served", async || {
                let served = self.api.get(&format!("/apis/{group}/v1")).await?;
                Ok(served["resources"].items().iter().any(|resource| resource["kind"] == kind).then_some(()))
            })
            .await?;
        }
        Ok(())
    }

    pub fn helm(&self, namespace: &str) -> Result<Helm> {
        Helm::new(&self.kubeconfig, namespace)
    }
}

/// The API server, called as an administrator.
#[derive(Clone)]
pub struct Api {
    client: Client,
    pub address: SocketAddr,
    token: String,
}

impl Api {
    /// Null if nothing is there.
    pub async fn get(&self, path: &str) -> Result<Value> {
        self.call(Method::GET, path, "application/json", Value::Null).await
    }

    pub async fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get(path).await?["items"].take())?)
    }

    pub async fn create(&self, path: &str, object: Value) -> Result<Value> {
        self.call(Method::POST, path, "application/json", object).await
    }

    pub async fn patch(&self, path: &str, changes: Value) -> Result<Value> {
        self.call(Method::PATCH, path, "application/merge-patch+json", changes).await
    }

    pub async fn delete(&self, path: &str, options: Value) -> Result<Value> {
        self.call(Method::DELETE, path, "application/json", options).await
    }

    async fn call(&self, method: Method, path: &str, form: &str, body: Value) -> Result<Value> {
        let creates = method == Method::POST;
        let mut request =
            self.client.request(method, format!("https://{}{path}", self.address)).bearer_auth(&self.token);
        if !body.is_null() {
            request = request.header("content-type", form).body(body.to_string());
        }
        let response = request.send().await?;
        let status = response.status();
        let text = response.text().await?;
        if status == StatusCode::NOT_FOUND && !creates {
            return Ok(Value::Null);
        }
        ensure!(status.is_success(), "{path} answers {status}: {text}");
        Ok(text.parse().unwrap_or(Value::String(text)))
    }
}
