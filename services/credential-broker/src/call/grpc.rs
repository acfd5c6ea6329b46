use custody_proto::credential_broker::v1::{self as pb, CallStatus, call_service_server::CallService};
use custody_runtime::{
    Error, Reply,
    call::{caller::Principal, stream::Responses},
    input::ids,
};
use tonic::{Request, Response};

use super::{Caller, Receipt, invoke, receipt, reserve::reserve};
use crate::{Broker, replica::Route};

#[tonic::async_trait]
impl CallService for Broker {
    type InvokeCallStream = Responses<pb::InvokeCallResponse>;

    async fn reserve_call(&self, request: Request<pb::ReserveCallRequest>) -> Reply<pb::ReserveCallResponse> {
        Ok(Response::new(reserve(self, &Caller::of(&request)?, request.into_inner()).await?))
    }

    async fn invoke_call(&self, request: Request<pb::InvokeCallRequest>) -> Reply<Self::InvokeCallStream> {
        Ok(Response::new(invoke(self, Route::Direct, &Caller::of(&request)?, request.into_inner()).await?))
    }

    async fn get_receipt(&self, request: Request<pb::GetReceiptRequest>) -> Reply<pb::GetReceiptResponse> {
        let id = ids::parse("receipt_id", &request.get_ref().receipt_id)?;
        let permit = self.journal.to_read_own(&Principal::of(&request)?).await?;
        Ok(Response::new(pb::GetReceiptResponse { receipt: Some(Receipt::current(self, &permit, id).await?.into()) }))
    }

    async fn list_receipts(&self, request: Request<pb::ListReceiptsRequest>) -> Reply<pb::ListReceiptsResponse> {
        let permit = self.journal.to_read_own(&Principal::of(&request)?).await?;
        Ok(Response::new(receipt::list(self, &permit, request.into_inner()).await?))
    }

    async fn settle_receipt(&self, request: Request<pb::SettleReceiptRequest>) -> Reply<pb::SettleReceiptResponse> {
        let id = ids::parse("receipt_id", &request.get_ref().receipt_id)?;
        let status = request.get_ref().status();
        if !matches!(status, CallStatus::SettledDone | CallStatus::SettledNotDone) {
            return Err(Error::invalid("status", "must be one of the two that are settled").into());
        }
        let permit = self.journal.to_write_own(&Principal::member(&request)?).await?;
        Ok(Response::new(pb::SettleReceiptResponse {
            receipt: Some(receipt::settle(self, &permit, id, status).await?.into()),
        }))
    }
}
