//! The public packages hold what users call, and `custody.fleet.v1` holds what only the fleet's services call.

use std::collections::BTreeSet;

use custody_proto::{FLEET_PACKAGE, PUBLIC_DESCRIPTORS};
use custody_tests::{
    protos::{PROTOS, USER_ROLES, roles},
    *,
};
use futures::stream;
use prost_reflect::{DescriptorPool, Kind};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest,
};

use super::scene::path;

#[test]
fn an_rpc_is_in_a_public_package_exactly_if_a_user_may_call_it() {
    assert!(PROTOS.services().any(|service| service.package_name() == FLEET_PACKAGE));
    for service in PROTOS.services() {
        for method in service.methods() {
            let admitted = roles(&method.options(), "admits");
            let admits_a_user = admitted.iter().any(|role| USER_ROLES.contains(&role.as_str()));
            let is_public = service.package_name() != FLEET_PACKAGE;
            assert_eq!(admits_a_user, is_public, "{} admits {admitted:?}", method.full_name());
        }
    }
}

#[test]
fn every_public_type_is_used_by_a_public_rpc() -> Result<()> {
    let pool = DescriptorPool::decode(PUBLIC_DESCRIPTORS)?;
    let methods = pool.services().flat_map(|service| Vec::from_iter(service.methods()));
    let mut open = Vec::from_iter(methods.flat_map(|method| [method.input(), method.output()]).map(Kind::Message));
    // It travels by name, in an error's details.
    let mut used = BTreeSet::from(["custody.common.v1.ErrorReason".to_owned()]);
    while let Some(kind) = open.pop() {
        match kind {
            Kind::Message(one) if used.insert(one.full_name().into()) => {
                open.extend(one.fields().map(|field| field.kind()))
            }
            Kind::Enum(one) => _ = used.insert(one.full_name().into()),
            _ => {}
        }
    }

    let messages = pool.all_messages().map(|one| one.full_name().to_owned());
    let types = messages.chain(pool.all_enums().map(|one| one.full_name().to_owned()));
    let unused = Vec::from_iter(types.filter(|name| name.starts_with("custody.") && !used.contains(name)));
    assert_eq!(unused, [""; 0], "these belong in {FLEET_PACKAGE}");
    Ok(())
}

/// The Python and TypeScript clients choose where to send a call by its package.
#[test]
fn a_public_package_is_served_by_the_service_that_it_is_named_for() {
    for service in PROTOS.services().filter(|service| service.package_name() != FLEET_PACKAGE) {
        let expected = match service.package_name().split('.').nth(1).unwrap() {
            "common" => BTreeSet::from(Service::ALL.map(Service::schema)),
            name => BTreeSet::from([name]),
        };
        let servers = roles(&service.options(), "served_by");
        assert_eq!(BTreeSet::from_iter(servers.iter().map(String::as_str)), expected, "{}", service.full_name());
    }
}

/// A gateway is admitted to none of them, so the reason shows whether a service has the RPC.
#[tokio::test]
async fn each_service_has_only_its_own_rpcs_of_the_fleet() -> Result<()> {
    let fleet = Fleet::shared().await?;
    for server in Service::ALL {
        let channel = fleet.config("gateway").channel(&fleet.url(server, 0)?)?;
        for service in PROTOS.services().filter(|service| service.package_name() == FLEET_PACKAGE) {
            let is_its_own = roles(&service.options(), "served_by") == [server.schema()];
            let expected = if is_its_own { Reason::RoleNotAdmitted } else { Reason::MethodUnknown };
            for rpc in service.methods().map(|method| path(&method)) {
                assert_eq!(
                    raw::call(channel.clone(), &rpc, &[], vec![]).await.reason(),
                    expected,
                    "{rpc} at {server:?}"
                );
            }
        }
    }
    Ok(())
}

#[tokio::test]
async fn reflection_describes_the_public_api_and_not_the_fleets() -> Result<()> {
    let config = Fleet::shared().await?.config("gateway");
    let reflection = ServerReflectionClient::new(config.channel(&config.journal_url)?);
    let describe = async |symbol: &str| {
        let message_request = Some(MessageRequest::FileContainingSymbol(symbol.into()));
        let request = ServerReflectionRequest { host: String::new(), message_request };
        reflection.clone().server_reflection_info(stream::iter([request])).await?.into_inner().message().await
    };

    assert!(describe("custody.journal.v1.EntryService").await?.is_some());
    let hidden = describe("custody.fleet.v1.AccessService").await;
    assert_eq!(hidden.unwrap_err().code(), tonic::Code::NotFound);
    Ok(())
}
