//! The pods' network. It does the work of DNS, kube-proxy and a network plugin, and records every connection.
//!
//! A pod's hosts file gives each name a loopback address for that pod alone, where a relay listens. So a relay knows
//! who calls whom, and asks the network policies before it connects them. No other name resolves.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fs::File,
    io::Write,
    net::{Ipv4Addr, SocketAddr},
    path::Path,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};

use super::{
    json::{Object, has_labels, port_of},
    loopback::Loopback,
    policy::{End, allows},
};

/// Who called whom: each a pod's component, or the name of a host outside.
pub type Calls = BTreeSet<(String, String)>;

#[derive(Clone)]
pub struct Network(Arc<Mutex<State>>);

struct State {
    loopback: Arc<Loopback>,
    policies: Vec<Value>,
    members: Vec<Member>,
    targets: Vec<Target>,
    /// A member and a target.
    relayed: HashSet<(usize, usize)>,
    allowed: Calls,
    denied: Calls,
}

struct Member {
    pod: Value,
    hosts: File,
    ready: bool,
    connections: usize,
}

struct Target {
    name: String,
    port: u16,
    behind: Behind,
}

enum Behind {
    Service(Value),
    Pod(usize),
    /// Where the policies think it is, and where it listens.
    Host(End, SocketAddr),
}

/// A pod's place in the network.
#[derive(Clone)]
pub struct Place {
    index: usize,
    pub listens: Ipv4Addr,
    /// It stands for the pod's IP. An address could not tell who called it.
    pub name: String,
}

impl Network {
    pub fn new(loopback: Arc<Loopback>) -> Self {
        let (policies, members, targets, relayed, allowed, denied) = Default::default();
        Self(Arc::new(Mutex::new(State { loopback, policies, members, targets, relayed, allowed, denied })))
    }

    pub fn add_host(&self, name: &str, port: u16, seems: End, listens: SocketAddr) {
        self.0.lock().unwrap().targets.push(Target { name: name.into(), port, behind: Behind::Host(seems, listens) });
    }

    /// Writes its hosts file.
    pub fn add_pod(&self, pod: &Value, hosts: &Path) -> Result<Place> {
        let mut state = self.0.lock().unwrap();
        let index = state.members.len();
        let mut hosts = File::create(hosts)?;
        writeln!(hosts, "127.0.0.1 localhost")?;
        state.members.push(Member { pod: pod.clone(), hosts, ready: false, connections: 0 });
        let place = Place { index, listens: state.listens(index)?, name: format!("pod-{index}.test") };
        let container = &pod["spec"]["containers"][0];
        if container["env"].to_string().contains("status.podIP") {
            let port = port_of(container, &"grpc".into()).context("no port is named grpc")?;
            state.targets.push(Target { name: place.name.clone(), port, behind: Behind::Pod(index) });
        }
        self.relay_all(&mut state)?;
        Ok(place)
    }

    pub fn set_ready(&self, place: &Place, ready: bool) {
        self.0.lock().unwrap().members[place.index].ready = ready;
    }

    pub fn update(&self, services: Vec<Value>, policies: Vec<Value>) -> Result<()> {
        let mut state = self.0.lock().unwrap();
        state.policies = policies;
        for service in services {
            let name = format!("{}.{}.svc", service.name(), service.namespace());
            if service["spec"]["selector"].is_object() && !state.targets.iter().any(|target| target.name == name) {
                let port = serde_json::from_value(service["spec"]["ports"][0]["port"].clone())?;
                state.targets.push(Target { name, port, behind: Behind::Service(service) });
            }
        }
        self.relay_all(&mut state)
    }

    pub fn denied(&self) -> Calls {
        self.0.lock().unwrap().denied.clone()
    }

    /// The calls that the policies let the pods of `namespace` make, and that none has made.
    pub fn unused(&self, namespace: &str) -> Calls {
        let state = self.0.lock().unwrap();
        let mut ends = BTreeMap::new();
        for Member { pod, .. } in &state.members {
            let container = &pod["spec"]["containers"][0];
            for port in container["ports"].items().iter().filter_map(|port| port_of(container, &port["name"])) {
                ends.insert((pod.component(), pod.namespace(), port), End::pod(pod.namespace(), pod));
            }
        }
        for Target { name, port, behind } in &state.targets {
            if let Behind::Host(end, _) = behind {
                ends.insert((name, "", *port), end.clone());
            }
        }
        let mut unused = Calls::new();
        for Member { pod, .. } in state.members.iter().filter(|member| member.pod.namespace() == namespace) {
            let from = End::pod(namespace, pod);
            let open = ends.iter().filter(|((.., port), to)| allows(&state.policies, &from, to, *port));
            unused.extend(open.map(|((name, ..), _)| (pod.component().to_owned(), (*name).to_owned())));
        }
        &unused - &state.allowed
    }

    fn relay_all(&self, state: &mut State) -> Result<()> {
        for from in 0..state.members.len() {
            for (to, target) in state.targets.iter().enumerate() {
                if state.relayed.insert((from, to)) {
                    let address = state.loopback.address((from + 1).try_into()?, (to + 1).try_into()?);
                    let listener = std::net::TcpListener::bind((address, target.port))?;
                    listener.set_nonblocking(true)?;
                    tokio::spawn(self.clone().relay(TcpListener::from_std(listener)?, from, to));
                    state.members[from].hosts.write_all(format!("{address} {}\n", target.name).as_bytes())?;
                }
            }
        }
        Ok(())
    }

    async fn relay(self, listener: TcpListener, from: usize, to: usize) {
        while let Ok((mut near, _)) = listener.accept().await {
            let Some(address) = self.0.lock().unwrap().route(from, to) else { continue };
            tokio::spawn(async move {
                let mut far = TcpStream::connect(address).await?;
                near.set_nodelay(true).and(far.set_nodelay(true))?;
                tokio::io::copy_bidirectional(&mut near, &mut far).await
            });
        }
    }
}

impl State {
    fn listens(&self, member: usize) -> Result<Ipv4Addr> {
        Ok(self.loopback.address(0, (member + 2).try_into()?))
    }

    /// A Service gives each connection to the ready pod that has had the fewest.
    fn route(&mut self, from: usize, to: usize) -> Option<SocketAddr> {
        let target = &self.targets[to];
        let (index, port) = match &target.behind {
            Behind::Host(end, address) => {
                let name = target.name.clone();
                let end = end.clone();
                let port = target.port;
                let address = *address;
                return self.admit(from, name, &end, port).then_some(address);
            }
            Behind::Pod(index) => (*index, target.port),
            Behind::Service(service) => {
                let serves = |(_, Member { pod, ready, .. }): &(usize, &Member)| {
                    let selected = has_labels(&pod["metadata"]["labels"], &service["spec"]["selector"]);
                    *ready && selected && pod.namespace() == service.namespace()
                };
                let members = self.members.iter().enumerate();
                let (index, member) = members.filter(serves).min_by_key(|(_, member)| member.connections)?;
                (index, port_of(&member.pod["spec"]["containers"][0], &service["spec"]["ports"][0]["targetPort"])?)
            }
        };
        self.members[index].connections += 1;
        let pod = &self.members[index].pod;
        let name = pod.component().to_owned();
        let end = End::pod(pod.namespace(), pod);
        self.admit(from, name, &end, port).then_some((self.listens(index).ok()?, port).into())
    }

    fn admit(&mut self, from: usize, name: String, to: &End, port: u16) -> bool {
        let pod = &self.members[from].pod;
        let allowed = allows(&self.policies, &End::pod(pod.namespace(), pod), to, port);
        let calls = if allowed { &mut self.allowed } else { &mut self.denied };
        calls.insert((pod.component().into(), name));
        allowed
    }
}

pub fn calls<const N: usize>(pairs: [(&str, &str); N]) -> Calls {
    pairs.map(|(from, to)| (from.into(), to.into())).into()
}
