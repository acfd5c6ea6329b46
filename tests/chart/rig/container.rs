//! A pod's container, run by bubblewrap as its manifest says: its user, its read-only root, its mounts, its
//! environment and its command. It sees no other file, and its first process has the pid 1.

use std::{
    ffi::OsString,
    fs::{self, File},
    mem,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use custody_tests::eventually;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use tokio::{
    net::TcpStream,
    process::{Child, Command},
    time::{sleep, timeout},
};

use super::{
    cluster::Api,
    image::Image,
    json::{Object, port_of},
    network::Place,
    tools::{command, end_of, installed, run},
    volume::{self, on_loopback},
};

pub struct Container {
    pub pod: Value,
    pub place: Place,
    folder: PathBuf,
    /// Bubblewrap's path and options.
    sandbox: Vec<OsString>,
    environment: Vec<(String, String)>,
    arguments: Vec<String>,
}

impl Container {
    /// It waits for the pod's volumes. `folder` already has the file `hosts`.
    pub async fn prepare(api: &Api, pod: &Value, image: &Image, place: Place, folder: &Path) -> Result<Self> {
        let spec = &pod["spec"];
        let [container] = spec["containers"].items() else { bail!("only one container is understood here") };
        ensure!(spec.get("initContainers").is_none() && container.get("envFrom").is_none(), "not understood here");

        let user = &spec["securityContext"];
        let options = format!(
            "--die-with-parent --unshare-user --unshare-pid --unshare-ipc --as-pid-1 --chdir / --uid {} --gid {}",
            user["runAsUser"], user["runAsGroup"]
        );
        let mut sandbox = vec![installed("bwrap").await?.into()];
        sandbox.extend(options.split(' ').map(OsString::from).chain(image.root.clone()));
        sandbox.extend(["--proc", "/proc", "--dev", "/dev"].map(OsString::from));
        fs::write(folder.join("nsswitch.conf"), "hosts: files\n")?;
        for name in ["hosts", "nsswitch.conf"] {
            sandbox.extend(["--ro-bind".into(), folder.join(name).into(), format!("/etc/{name}").into()]);
        }
        for mount in container["volumeMounts"].items() {
            let volume = spec["volumes"].items().iter().find(|volume| volume["name"] == mount["name"]);
            let volume = volume.context("a mount has no volume")?;
            // Like a kubelet, it does not give up. Whoever waits for the pod has a limit.
            let mut waiting = false;
            let path = loop {
                match volume::prepare(api, pod, volume, folder, place.listens).await? {
                    Some(path) => break path,
                    None if !mem::replace(&mut waiting, true) => {
                        eprintln!("{} waits for {}", pod.name(), mount["name"])
                    }
                    None => sleep(Duration::from_millis(500)).await,
                }
            };
            let bind = if mount["readOnly"] == true { "--ro-bind" } else { "--bind" };
            sandbox.extend([bind.into(), path.into(), mount["mountPath"].text().into()]);
        }
        if container["securityContext"]["readOnlyRootFilesystem"] == true {
            sandbox.extend(["--remount-ro", "/"].map(OsString::from));
        }

        let mut environment = vec![("PATH".to_owned(), "/usr/local/bin:/usr/bin:/bin".to_owned())];
        for variable in container["env"].items() {
            let value = match variable.get("valueFrom") {
                Some(from) if from["fieldRef"]["fieldPath"] == "status.podIP" => place.name.clone(),
                Some(from) => bail!("{from} is not understood here"),
                None => expand(variable["value"].text(), &environment),
            };
            environment.push((variable["name"].text().into(), value));
        }
        let mut arguments = if container.get("command").is_some() { Vec::new() } else { image.entrypoint.clone() };
        let words = container["command"].items().iter().chain(container["args"].items());
        arguments.extend(words.map(|word| on_loopback(&expand(word.text(), &environment), place.listens)));
        Ok(Self { pod: pod.clone(), place, folder: folder.into(), sandbox, environment, arguments })
    }

    pub fn start(&self) -> Result<Child> {
        let log = File::create(self.folder.join("log"))?;
        // Bubblewrap passes on no signal, but tells the pid that should get one.
        let mut shell = command("/bin/sh");
        shell.args(["-c", r#"exec "$@" 3>"$0""#]).arg(self.folder.join("info"));
        shell.arg(&self.sandbox[0]).args(["--info-fd", "3"]).args(&self.sandbox[1..]).args(&self.arguments);
        Ok(shell.envs(self.environment.clone()).stdout(log.try_clone()?).stderr(log).spawn()?)
    }

    /// SIGTERM, and SIGKILL after the pod's grace period.
    pub async fn stop(&self, mut child: Child) -> Result<()> {
        let info = eventually("bubblewrap tells the pid", async || {
            Ok(fs::read_to_string(self.folder.join("info")).unwrap_or_default().parse::<Value>().ok())
        });
        let pid = Pid::from_raw(serde_json::from_value(info.await?["child-pid"].take())?);
        if child.try_wait()?.is_none() {
            kill(pid, Signal::SIGTERM)?;
        }
        let grace = Duration::from_secs(self.pod["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap_or(30));
        if timeout(grace, child.wait()).await.is_err() {
            child.kill().await?;
        }
        Ok(())
    }

    /// Another command with the same files and variables, as `kubectl exec` would run it.
    pub fn command(&self) -> Command {
        let mut bwrap = command(&self.sandbox[0]);
        bwrap.args(&self.sandbox[1..]).envs(self.environment.clone());
        bwrap
    }

    pub async fn shell(&self, script: &str) -> Result<String> {
        run(self.command().args(["sh", "-ec", script])).await
    }

    pub fn end_of_log(&self) -> String {
        end_of(&self.folder.join("log"))
    }

    /// Whether every probe passes.
    pub async fn is_ready(&self) -> Result<bool> {
        let container = &self.pod["spec"]["containers"][0];
        let address =
            |action: &Value| anyhow::Ok((self.place.listens, port_of(container, &action["port"]).context("no port")?));
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"].iter().filter_map(|name| container.get(name)) {
            let passes = if let Some(get) = probe.get("httpGet") {
                let (host, port) = address(get)?;
                let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
                let answer = client.get(format!("http://{host}:{port}{}", get["path"].text())).send().await;
                answer.is_ok_and(|answer| answer.status().is_success())
            } else if let Some(socket) = probe.get("tcpSocket") {
                TcpStream::connect(address(socket)?).await.is_ok()
            } else {
                run(self.command().args(probe["exec"]["command"].items().iter().map(Object::text))).await.is_ok()
            };
            if !passes {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn expand(text: &str, environment: &[(String, String)]) -> String {
    environment.iter().fold(text.into(), |text, (name, value)| text.replace(&format!("$({name})"), value))
}
