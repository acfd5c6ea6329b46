//! What a member keeps for themselves beside a conversation: private state, and ratings.

use custody_proto::journal::v1::{
    self as pb, rating_service_client::RatingServiceClient, state_service_client::StateServiceClient,
};

use crate::{
    Items, Member, MemberChannel, Result,
    call::{call, list, request_id, request_id_or_new},
};

/// Private state.
impl Member {
    /// The journal's `StateService`, as a generated stub.
    pub fn state(&self) -> StateServiceClient<MemberChannel> {
        StateServiceClient::new(self.on(&self.client.journal))
    }

    /// Deletes and then puts records in one space, all in one step.
    pub async fn write_state(&self, mut request: pb::WriteStateRequest) -> Result<pb::WriteStateResponse> {
        request.request_id = request_id_or_new(request.request_id);
        call!(self.state().write_state(request)).await
    }

    /// One page of a space's records, with the basis for a later write.
    pub async fn read_state(&self, request: pb::ReadStateRequest) -> Result<pb::ReadStateResponse> {
        call!(self.state().read_state(request)).await
    }

    /// The caller's spaces in a conversation or, if its id is empty, those that are in none.
    pub fn list_state_spaces(&self, conversation_id: &str) -> Items<pb::StateSpace> {
        let request = pb::ListStateSpacesRequest { conversation_id: conversation_id.to_owned(), ..Default::default() };
        list!(self.state().list_state_spaces(request).spaces)
    }

    /// Removes a space and its records.
    pub async fn delete_state_space(&self, space: pb::StateSpace) -> Result<()> {
        let request = pb::DeleteStateSpaceRequest { request_id: request_id(), space: Some(space) };
        call!(self.state().delete_state_space(request)).await.map(drop)
    }
}

/// Ratings.
impl Member {
    /// The journal's `RatingService`, as a generated stub.
    pub fn ratings(&self) -> RatingServiceClient<MemberChannel> {
        RatingServiceClient::new(self.on(&self.client.journal))
    }

    /// Sets the caller's rating of an assistant's message. An unspecified verdict removes it.
    pub async fn rate_answer(
        &self,
        conversation_id: &str,
        sequence: i64,
        verdict: pb::Verdict,
        comment: &str,
    ) -> Result<()> {
        let request = pb::RateAnswerRequest {
            request_id: request_id(),
            conversation_id: conversation_id.to_owned(),
            sequence,
            verdict: verdict.into(),
            comment: comment.to_owned(),
        };
        call!(self.ratings().rate_answer(request)).await.map(drop)
    }

    /// The caller's ratings in a conversation.
    pub fn list_ratings(&self, conversation_id: &str) -> Items<pb::Rating> {
        let request = pb::ListRatingsRequest { conversation_id: conversation_id.to_owned(), ..Default::default() };
        list!(self.ratings().list_ratings(request).ratings)
    }
}
