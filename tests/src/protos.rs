//! The protos' descriptors, for tests that go through every RPC.

use std::sync::LazyLock;

use custody_proto::common::v1::WorkloadRole;
use prost_reflect::{DescriptorPool, DynamicMessage, ReflectMessage, Value};

/// The roles of callers outside the fleet.
pub const USER_ROLES: [&str; 3] = ["gateway", "worker", "operator"];

pub static PROTOS: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(custody_proto::DESCRIPTORS).expect("the descriptors"));

/// The roles that the option `admits` or `served_by` lists, spelled as `sandbox_snapshot`.
pub fn roles(options: &DynamicMessage, option: &str) -> Vec<String> {
    let listed = value(options, option);
    let numbers = listed.as_list().into_iter().flatten().filter_map(|role| role.as_enum_number());
    numbers.map(|number| WorkloadRole::try_from(number).expect("a role").word()).collect()
}

/// Whether the option `is_read` or `is_watch` is set.
pub fn is_marked(options: &DynamicMessage, option: &str) -> bool {
    value(options, option) == Value::Bool(true)
}

fn value(options: &DynamicMessage, option: &str) -> Value {
    let option = options.descriptor().get_extension_by_full_name(&format!("custody.common.v1.{option}"));
    options.get_extension(&option.expect("the option")).into_owned()
}
