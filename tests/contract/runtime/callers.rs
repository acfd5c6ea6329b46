use custody_client::{Client, Config};
use custody_tests::*;
use futures::stream;
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
};

const GATEWAY: &str = "spiffe://custody.local/gateway";
const GET_SELF: &str = "custody.journal.v1.MemberService/GetSelf";

async fn get_self(config: &Config) -> Result<Result<(), tonic::Status>> {
    Ok(Client::connect(config)?.member("local", "admin")?.members().get_self(pb::GetSelfRequest {}).await.map(drop))
}

#[tokio::test]
async fn a_certificate_must_come_from_the_fleets_ca_with_exactly_one_listed_uri() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let foreign = Fleet::own().await?;
    get_self(&fleet.issue("renewed", &[GATEWAY])?).await??;

    let unlisted: [&[&str]; 3] =
        [&[], &["spiffe://custody.local/unlisted"], &[GATEWAY, "spiffe://custody.local/operator"]];
    for uris in unlisted {
        assert_eq!(get_self(&fleet.issue("unlisted", uris)?).await?.reason(), Reason::WorkloadUnknown);
    }
    let mut config = fleet.config("gateway");
    let Config { certificate, key, .. } = foreign.config("gateway");
    (config.certificate, config.key) = (certificate, key);
    assert_eq!(get_self(&config).await?.refusal().reason(), None);
    Ok(())
}

#[tokio::test]
async fn a_call_that_is_malformed_gets_a_reason() -> Result<()> {
    let config = Fleet::shared().await?.config("gateway");
    let channel = config.channel(&config.journal_url)?;
    let tenant = ("custody-tenant", "local");
    let member = ("custody-member", "admin");
    raw::call(channel.clone(), GET_SELF, &[tenant, member], vec![]).await?;

    let cases = [
        (GET_SELF, vec![tenant], vec![], Reason::CallerNotNamed),
        (GET_SELF, vec![member], vec![], Reason::CallerNotNamed),
        (GET_SELF, vec![tenant, member, ("custody-member", "another")], vec![], Reason::CallerNotNamed),
        (GET_SELF, vec![tenant, ("custody-member", "a%00b")], vec![], Reason::CallerNotNamed),
        (GET_SELF, vec![tenant, ("custody-claim", "a token")], vec![], Reason::CallerNotNamed),
        (GET_SELF, vec![tenant, member, ("custody-claim", "a token")], vec![], Reason::CallerNotNamed),
        (GET_SELF, vec![tenant, member], vec![0xff; 4], Reason::RequestMalformed),
        ("custody.audit.v1.TrailService/ListEvents", vec![tenant, member], vec![], Reason::MethodUnknown),
    ];
    for (rpc, metadata, body, reason) in cases {
        assert_eq!(raw::call(channel.clone(), rpc, &metadata, body).await.reason(), reason, "{metadata:?}");
    }
    Ok(())
}

#[tokio::test]
async fn reflection_lists_what_a_service_serves() -> Result<()> {
    let config = Fleet::shared().await?.config("gateway");
    let request = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(MessageRequest::ListServices(String::new())),
    };
    let mut reflection = ServerReflectionClient::new(config.channel(&config.audit_url)?);

    let response = reflection.server_reflection_info(stream::iter([request])).await?.into_inner().message().await?;

    let Some(MessageResponse::ListServicesResponse(list)) = response.unwrap().message_response else {
        panic!("a list")
    };
    let names: Vec<_> = list.service.into_iter().map(|service| service.name).collect();
    assert_eq!(
        names,
        [
            "grpc.health.v1.Health",
            "custody.audit.v1.TrailService",
            "custody.common.v1.DiagnosticsService",
            "custody.common.v1.ExportService"
        ]
    );
    Ok(())
}
