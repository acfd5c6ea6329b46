//! The protos' descriptors, for tests that go through every RPC.

use std::sync::LazyLock;

use custody_proto::common::v1::WorkloadRole;
use prost_reflect::{DescriptorPool, DynamicMessage};

pub static PROTOS: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(custody_proto::DESCRIPTORS).expect("the descriptors"));

/// The roles that the option `admits` or `served_by` lists, spelled as `sandbox_snapshot`.
pub fn roles(options: &DynamicMessage, option: &str) -> Vec<String> {
    let option = PROTOS.get_extension_by_name(&format!("custody.common.v1.{option}")).expect("the option");
    let listed = options.get_extension(&option);
    let numbers = listed.as_list().into_iter().flatten().filter_map(|role| role.as_enum_number());
    numbers.map(|number| WorkloadRole::try_from(number).expect("a role").word()).collect()
}
