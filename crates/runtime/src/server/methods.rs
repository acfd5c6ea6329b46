//! The RPCs that a service offers and the roles that each admits, read from the protos.

use std::{
    collections::{HashMap, HashSet},
    sync::OnceLock,
};

use anyhow::{Context, Result};
use custody_proto::{DESCRIPTORS, FLEET_PACKAGE, PUBLIC_DESCRIPTORS};
use prost_reflect::{DescriptorPool, DynamicMessage, ExtensionDescriptor, MethodDescriptor, Value};
use tonic::service::Routes;

use crate::Role;

const INFRASTRUCTURE: [&str; 4] = [
    "grpc.health.v1.Health/Check",
    "grpc.health.v1.Health/Watch",
    "grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    "grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
];

pub(super) enum Admits {
    /// Health and reflection: any workload that the settings list, even under overload.
    AnyWorkload,
    /// An RPC that names no role admits nobody.
    Roles(Vec<Role>, MethodDescriptor),
}

pub(super) struct Methods {
    by_name: HashMap<String, Admits>,
    /// The full names of the RPCs for which `may_refuse_response` is true.
    refusable: HashSet<String>,
    /// What reflection lists.
    public_services: Vec<String>,
    reflection: OnceLock<Routes>,
}

impl Methods {
    pub fn of(server: Role) -> Result<Self> {
        let pool = DescriptorPool::decode(DESCRIPTORS)?;
        let option = |name: &str| {
            pool.get_extension_by_name(&format!("custody.common.v1.{name}"))
                .with_context(|| format!("the protos lack `{name}`"))
        };
        let admits = option("admits")?;
        let served_by = option("served_by")?;
        let is_read = option("is_read")?;
        let is_watch = option("is_watch")?;
        let mut refusable = HashSet::new();
        let mut by_name: HashMap<_, _> = INFRASTRUCTURE.map(|name| (name.to_owned(), Admits::AnyWorkload)).into();
        let mut public_services = vec!["grpc.health.v1.Health".to_owned()];
        for service in pool.services() {
            if !roles(&service.options(), &served_by)?.contains(&server) {
                continue;
            }
            if service.package_name() != FLEET_PACKAGE {
                public_services.push(service.full_name().to_owned());
            }
            for method in service.methods() {
                let options = method.options();
                // A stream that is not a watch is never refused: the limit on concurrent streams (`Slots`) already
                // bounds how much such streams can leave unread.
                let marker = if method.is_server_streaming() { &is_watch } else { &is_read };
                if options.get_extension(marker).as_bool() == Some(true) {
                    refusable.insert(method.full_name().to_owned());
                }
                let name = format!("{}/{}", service.full_name(), method.name());
                by_name.insert(name, Admits::Roles(roles(&options, &admits)?, method));
            }
        }
        Ok(Self { by_name, refusable, public_services, reflection: OnceLock::new() })
    }

    /// Looks up an RPC by its request path, and returns its name and who may call it. The name is our own copy, so a
    /// caller's path never reaches a log or a metric's label.
    pub fn find(&self, path: &str) -> Option<(&str, &Admits)> {
        let (name, admits) = self.by_name.get_key_value(path.strip_prefix('/')?)?;
        Some((name, admits))
    }

    /// Whether a large response may be refused while too many are unread. Its caller loses nothing by asking again.
    pub fn may_refuse_response(&self, method: &MethodDescriptor) -> bool {
        self.refusable.contains(method.full_name())
    }

    /// Returns the gRPC reflection service. It is built on first use, since reading the descriptors again would slow
    /// every start.
    pub fn reflection(&self) -> Routes {
        // If it cannot be built, reflection calls get UNIMPLEMENTED.
        self.reflection.get_or_init(|| self.make_reflection().unwrap_or_default()).clone()
    }

    fn make_reflection(&self) -> Result<Routes> {
        let builder = || {
            let builder = tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(PUBLIC_DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET);
            self.public_services.iter().fold(builder, |builder, name| builder.with_service_name(name))
        };
        Ok(Routes::new(builder().build_v1()?).add_service(builder().build_v1alpha()?))
    }
}

/// The roles that one of our options lists.
fn roles(options: &DynamicMessage, option: &ExtensionDescriptor) -> Result<Vec<Role>> {
    let listed = options.get_extension(option);
    let numbers = listed.as_list().unwrap_or_default().iter().filter_map(Value::as_enum_number);
    Ok(numbers.map(Role::try_from).collect::<Result<_, _>>()?)
}
