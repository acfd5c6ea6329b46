//! The work of a scheduler and a kubelet: it runs the cluster's pods, and reports on them.
//!
//! It restarts nothing. A container that fails, or a server that ends unasked, fails the test.

use std::{
    collections::HashMap,
    convert::Infallible,
    fs,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use custody_tests::eventually;
use futures::{StreamExt, stream::FuturesUnordered};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{sync::watch, time::sleep};

use super::{
    cluster::{Api, Cluster},
    container::Container,
    image::{self, Image},
    json::Object,
    network::Network,
    policy::End,
};

const POLL: Duration = Duration::from_millis(250);

pub struct Node {
    pub network: Network,
    api: Api,
    images: HashMap<String, Image>,
    /// By the pod's uid.
    ready: Mutex<HashMap<String, Arc<Container>>>,
    folder: TempDir,
}

impl Node {
    pub async fn new(cluster: &Cluster) -> Result<Self> {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let api = cluster.api.clone();
        let network = Network::new(cluster.loopback.clone());
        network.add_host("kubernetes.default.svc", 443, End::host("10.0.0.1"), api.address);
        let images = image::build_all(&folder.path().join("images")).await?;
        Ok(Self { network, api, images, ready: Mutex::default(), folder })
    }

    /// Runs pods for as long as `test` takes.
    pub async fn during(&self, test: impl Future<Output = Result<()>>) -> Result<()> {
        let mut pods = FuturesUnordered::new();
        let mut wanted = HashMap::new();
        let (arrivals, mut arrived) = tokio::sync::mpsc::unbounded_channel();
        let watch = async {
            loop {
                let listed = self.api.list("/api/v1/pods").await?;
                let policies = self.api.list("/apis/networking.k8s.io/v1/networkpolicies").await?;
                self.network.update(self.api.list("/api/v1/services").await?, policies)?;
                let uid = |pod: &Value| pod["metadata"]["uid"].text().to_owned();
                let stays = |pod: &&Value| pod["metadata"]["deletionTimestamp"].is_null();
                let staying: HashMap<_, _> = listed.iter().filter(stays).map(|pod| (uid(pod), pod)).collect();
                // Dropping a sender ends its pod.
                wanted.retain(|uid, _| staying.contains_key(uid));
                for (uid, pod) in staying {
                    wanted.entry(uid).or_insert_with(|| {
                        let (keep, kept) = watch::channel(());
                        drop(arrivals.send((pod.clone(), kept)));
                        keep
                    });
                }
                sleep(POLL).await;
            }
        };
        let run = async {
            loop {
                tokio::select! {
                    Some((pod, kept)) = arrived.recv() => pods.push(async move {
                        self.run(&pod, kept).await.with_context(|| format!("the pod {}", pod.name()))
                    }),
                    Some(outcome) = pods.next() => outcome?,
                }
            }
        };
        let failure: Result<Infallible> = tokio::select! {
            outcome = test => return outcome.with_context(|| format!("denied calls: {:?}", self.network.denied())),
            failure = watch => failure,
            failure = run => failure,
        };
        match failure? {}
    }

    /// A container of that component, once one is ready.
    pub async fn ready(&self, component: &str) -> Result<Arc<Container>> {
        eventually(&format!("{component} is ready"), async || {
            Ok(self.ready.lock().unwrap().values().find(|one| one.pod.component() == component).cloned())
        })
        .await
    }

    /// How many of that component's pods are ready.
    pub fn replicas(&self, component: &str) -> usize {
        self.ready.lock().unwrap().values().filter(|one| one.pod.component() == component).count()
    }

    async fn run(&self, pod: &Value, mut kept: watch::Receiver<()>) -> Result<()> {
        let uid = pod["metadata"]["uid"].text();
        let spec = &pod["spec"];
        let path = format!("/api/v1/namespaces/{}/pods/{}", pod.namespace(), pod.name());
        let binding = json!({ "metadata": { "name": pod.name() }, "target": { "name": "node" } });
        if self.api.create(&format!("{path}/binding"), binding).await.is_err() {
            // Its controller has taken it back.
            ensure!(self.api.get(&path).await?["metadata"]["uid"] != uid, "it cannot be bound");
            return Ok(());
        }
        let report = async |phase: &str, ready: &str| {
            let status = json!({ "phase": phase, "conditions": [{ "type": "Ready", "status": ready, "lastTransitionTime": chrono::Utc::now() }] });
            self.api.patch(&format!("{path}/status"), json!({ "status": status })).await
        };

        let folder = self.folder.path().join(uid);
        fs::create_dir(&folder)?;
        let place = self.network.add_pod(pod, &folder.join("hosts"))?;
        let image = image::target_of(spec["containers"][0]["image"].text()).and_then(|target| self.images.get(target));
        let container = Container::prepare(&self.api, pod, image.context("no such image")?, place, &folder).await?;
        let container = Arc::new(container);
        let serves = spec["restartPolicy"] == "Always";
        let mut child = container.start()?;

        let probe = async {
            if serves {
                while !container.is_ready().await? {
                    sleep(POLL).await;
                }
                self.network.set_ready(&container.place, true);
                self.ready.lock().unwrap().insert(uid.into(), container.clone());
            }
            report("Running", if serves { "True" } else { "False" }).await?;
            std::future::pending::<Result<Infallible>>().await
        };
        tokio::select! {
            failure = probe => match failure? {},
            status = child.wait() => {
                let status = status?;
                ensure!(status.success() && !serves, "it ends with {status}:\n{}", container.end_of_log());
                report("Succeeded", "False").await?;
                drop(kept.changed().await);
            }
            _ = kept.changed() => {
                self.network.set_ready(&container.place, false);
                self.ready.lock().unwrap().remove(uid);
                container.stop(child).await?;
            }
        }
        // A finished pod goes without our word, and another may have its name by now.
        if self.api.get(&path).await?["metadata"]["uid"] == uid {
            self.api.delete(&path, json!({ "gracePeriodSeconds": 0 })).await?;
        }
        Ok(())
    }
}
