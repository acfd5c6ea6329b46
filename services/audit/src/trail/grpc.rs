use custody_proto::{
    audit::v1::{self as pb, trail_service_server::TrailService},
    fleet::v1::{self as fleet, trail_intake_service_server::TrailIntakeService},
};
use custody_runtime::{
    Error, Reply, Result,
    call::{
        caller::{Authority, Workload},
        paging::Pager,
    },
    input::ids,
};
use tonic::{Request, Response};

use super::{
    Row,
    list::{Filter, list},
    reader::Reader,
    record::record,
};
use crate::{
    Audit,
    tree::{Tree, read},
};

#[tonic::async_trait]
impl TrailIntakeService for Audit {
    async fn record_events(&self, request: Request<fleet::RecordEventsRequest>) -> Reply<fleet::RecordEventsResponse> {
        let sender = Workload::of(&request)?;
        let events = request.into_inner().events;
        if events.iter().any(|event| event.service() != sender.role) {
            return Err(Error::invalid("events.service", "must be the service that delivers the event").into());
        }
        let rows = events.into_iter().map(Row::try_from).collect::<Result<_>>()?;
        Ok(Response::new(fleet::RecordEventsResponse { recorded_count: record(&self.db, rows).await? as i32 }))
    }
}

#[tonic::async_trait]
impl TrailService for Audit {
    async fn list_events(&self, request: Request<pb::ListEventsRequest>) -> Reply<pb::ListEventsResponse> {
        let authority = Authority::of(&request)?;
        let request = request.into_inner();
        let filter = Filter::of(&request)?;
        let mut reader = Reader::admit(self, authority).await?;
        let query = format!("events {} {} {filter:?}", reader.tx.tenant(), reader.id());
        let pager = Pager::new(&self.limits, &request, &query)?;
        let (events, next_page_token) = list(&mut reader.tx, &filter, &pager).await?;
        reader.has_read(events.len()).await?;
        Ok(Response::new(pb::ListEventsResponse { events, next_page_token }))
    }

    async fn export_events(&self, request: Request<pb::ExportEventsRequest>) -> Reply<pb::ExportEventsResponse> {
        let mut reader = Reader::admit(self, Authority::of(&request)?).await?;
        let page = read::export(self, &mut reader.tx, request.get_ref()).await?;
        reader.has_read(page.events.len()).await?;
        Ok(Response::new(page))
    }

    async fn get_checkpoint(&self, request: Request<pb::GetCheckpointRequest>) -> Reply<pb::GetCheckpointResponse> {
        let checkpoint = Tree::read(&mut Reader::admit(self, Authority::of(&request)?).await?.tx).await?.checkpoint;
        Ok(Response::new(pb::GetCheckpointResponse {
            checkpoint,
            verifier_keys: self.signers.current().verifier_keys(),
        }))
    }

    async fn get_inclusion_proof(
        &self,
        request: Request<pb::GetInclusionProofRequest>,
    ) -> Reply<pb::GetInclusionProofResponse> {
        let authority = Authority::of(&request)?;
        let request = request.into_inner();
        let id = ids::parse("event_id", &request.event_id)?;
        let mut reader = Reader::admit(self, authority).await?;
        let proof = read::inclusion(&mut reader.tx, id, request.tree_size).await?;
        reader.has_read(1).await?;
        Ok(Response::new(proof))
    }

    async fn get_consistency_proof(
        &self,
        request: Request<pb::GetConsistencyProofRequest>,
    ) -> Reply<pb::GetConsistencyProofResponse> {
        let mut reader = Reader::admit(self, Authority::of(&request)?).await?;
        let request = request.into_inner();
        let hashes = read::consistency(&mut reader.tx, request.old_size, request.new_size).await?;
        Ok(Response::new(pb::GetConsistencyProofResponse { hashes }))
    }
}
