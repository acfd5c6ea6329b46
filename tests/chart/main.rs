//! The Helm chart and the images, tested with no container engine.
//!
//! `drills` starts a Kubernetes control plane for each test. `make test-quick` leaves it out.

mod manifests;
mod monitoring;
mod policies;
mod values;

mod drills {
    mod evaluation;
    mod production;
    mod release;
}

mod rig {
    pub mod cluster;
    pub mod container;
    pub mod helm;
    pub mod image;
    pub mod json;
    pub mod loopback;
    pub mod network;
    pub mod node;
    pub mod policy;
    pub mod tools;
    pub mod volume;
}
