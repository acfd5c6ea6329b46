//! Reserving and invoking calls, and their receipts.

use custody_proto::credential_broker::v1::{self as pb, Receipt, call_service_client::CallServiceClient};

use super::{Invoked, Reply};
use crate::{
    Items, Member, MemberChannel, Result,
    call::{call, list, request_id_or_new},
};

/// Calls to approved operations.
impl Member {
    /// The generated stub of the broker's `CallService`.
    pub fn calls(&self) -> CallServiceClient<MemberChannel> {
        CallServiceClient::new(self.on(&self.client.credential_broker))
    }

    /// Reserves a call, and returns its receipt and its token. A worker should choose a request id that a worker which
    /// takes over the run would also choose, so that the call is not made twice.
    pub async fn reserve_call(&self, mut request: pb::ReserveCallRequest) -> Result<pb::ReserveCallResponse> {
        request.request_id = request_id_or_new(request.request_id);
        call!(self.calls().reserve_call(request)).await
    }

    /// Sends a reserved call unless it has been sent, and waits for the head of its reply. `arguments` is a JSON
    /// object. The client's timeout covers only the time until it is sent.
    pub async fn invoke_call(&self, reserved: &pb::ReserveCallResponse, arguments: &str) -> Result<Invoked> {
        if reserved.token.is_none() {
            return Ok(Invoked { receipt: reserved.receipt.clone().unwrap_or_default(), reply: None });
        }
        let request = pb::InvokeCallRequest { token: reserved.token.clone(), arguments: arguments.to_owned() };
        let mut responses = call!(self.calls().invoke_call(request)).await?;
        let first = responses.message().await?.unwrap_or_default();
        let rest = futures::TryStreamExt::map_ok(responses, |response| response.reply);
        Ok(Invoked {
            receipt: first.receipt.unwrap_or_default(),
            reply: first.reply.map(|head| Reply::new(head, rest)),
        })
    }

    /// One of the member's receipts.
    pub async fn get_receipt(&self, id: &str) -> Result<Receipt> {
        Ok(call!(self.calls().get_receipt(pb::GetReceiptRequest { receipt_id: id.to_owned() }))
            .await?
            .receipt
            .unwrap_or_default())
    }

    /// Lists the member's receipts, or those of one run, latest first. A claim sees only those of its run.
    pub fn list_receipts(&self, run_id: Option<&str>) -> Items<Receipt> {
        let request = pb::ListReceiptsRequest { run_id: run_id.unwrap_or_default().to_owned(), ..Default::default() };
        list!(self.calls().list_receipts(request).receipts)
    }

    /// Records whether a write with an unknown outcome turned out to be `done`.
    pub async fn settle_receipt(&self, id: &str, done: bool) -> Result<Receipt> {
        let status = if done { pb::CallStatus::SettledDone } else { pb::CallStatus::SettledNotDone };
        let request = pb::SettleReceiptRequest { receipt_id: id.to_owned(), status: status.into() };
        Ok(call!(self.calls().settle_receipt(request)).await?.receipt.unwrap_or_default())
    }
}
