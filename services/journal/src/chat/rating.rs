//! Members' ratings of answers. Each is read only by the member who gave it, and none is audited.

use custody_proto::{
    journal::v1::{self as pb, MessageRole, Verdict, entry::Content, rating_service_server::RatingService},
    timestamp,
};
use custody_runtime::{
    Error, Reason, Reply, Result,
    call::{
        caller::Caller,
        paging::{Cursor, Page, Pager},
    },
    input::{
        ids::ConversationId,
        limits::{Limits, require},
        redaction::{Authored, Redacted},
        text,
    },
    record::{
        audit::Action,
        ledger::{Act, Kind},
    },
    store::{
        Tx,
        requests::{Attempt, Done},
        sql,
    },
};
use tonic::{Request, Response};

use super::entry::read;
use crate::{
    Journal,
    access::{
        self, Permit, Read,
        conversation::{Seat, Viewer},
    },
};

const COMMENT_BYTES: usize = 8 * 1024;

#[tonic::async_trait]
impl RatingService for Journal {
    async fn rate_answer(&self, request: Request<pb::RateAnswerRequest>) -> Reply<pb::RateAnswerResponse> {
        let caller = Caller::of(&request)?;
        let mut request = request.into_inner();
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let verdict = Verdict::try_from(request.verdict)
            .map_err(|_| Error::invalid("verdict", "must be good, bad or unspecified"))?;
        require(request.sequence > 0, "sequence", "must be 1 or more")?;
        require(request.comment.len() <= COMMENT_BYTES, "comment", "must be at most 8 KiB")?;
        require(
            request.comment.is_empty() || verdict != Verdict::Unspecified,
            "verdict",
            "is required with a comment",
        )?;
        let comment = self.redactors.current(&caller.tenant).await?.authored.redact(&request.comment);
        request.comment = comment.as_str().to_owned();
        let attempt = Attempt::of(&request)?;
        let permit = access::conversation::write(&self.tenants, &caller, id, Action::ConversationRead).await?;
        permit
            .once(attempt, async |tx, seat| rate(tx, seat, &self.limits, request.sequence, verdict, &comment).await)
            .await?;
        Ok(Response::new(pb::RateAnswerResponse {}))
    }

    async fn list_ratings(&self, request: Request<pb::ListRatingsRequest>) -> Reply<pb::ListRatingsResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let permit = access::conversation::read(&self.tenants, &caller, id, Action::ConversationRead).await?;
        let pager = Pager::new(&self.limits, &request, &format!("ratings {id} {}", permit.member))?;
        let (ratings, next_page_token) = list(permit, &pager).await?;
        Ok(Response::new(pb::ListRatingsResponse { ratings, next_page_token }))
    }
}

async fn rate(
    tx: &mut Tx,
    seat: &Seat<Viewer>,
    limits: &Limits,
    sequence: i64,
    verdict: Verdict,
    comment: &Redacted<Authored>,
) -> Result<Done> {
    let earlier = sql::query_scalar!(
        "DELETE FROM journal.ratings WHERE tenant_id = $1 AND conversation_id = $2 AND member_id = $3 AND sequence = $4 RETURNING id",
        tx.tenant(),
        seat.conversation,
        seat.member,
        sequence,
    );
    let earlier = earlier.fetch_optional(&mut **tx).await?;
    if verdict == Verdict::Unspecified {
        let acts = earlier.map(|id| Act::new(Kind::RatingDeletion, id));
        return Act::record_all(tx, Vec::from_iter(acts)).await.map(|()| Done::default());
    }
    let content = read::one(tx, limits, seat, sequence).await?.and_then(|entry| entry.content);
    if !matches!(content, Some(Content::Message(message)) if message.role() == MessageRole::Assistant) {
        let problem = "sequence must name an assistant's message that has not been retracted";
        return Err(Error::new(Reason::EarlierEntryMissing, problem).with("field", "sequence"));
    }
    // A changed rating keeps its id, so that its later removal also applies to a backup from before the change.
    sql::query!(
        "INSERT INTO journal.ratings (conversation_id, member_id, sequence, id, verdict, comment, rules_version)
         VALUES ($1, $2, $3, coalesce($4, gen_random_uuid()), $5, $6, $7)",
        seat.conversation,
        seat.member,
        sequence,
        earlier,
        verdict as i32,
        comment.as_str().as_bytes(),
        comment.rules_version(),
    )
    .execute(&mut **tx)
    .await?;
    Ok(Done::default())
}

async fn list(mut permit: Permit<Seat<Viewer>, Read>, pager: &Pager) -> Result<Page<pb::Rating>> {
    let (tx, seat) = permit.parts();
    let rows = sql::query!(
        "SELECT sequence, verdict, comment, update_time FROM journal.ratings
         WHERE tenant_id = $1 AND conversation_id = $2 AND member_id = $3 AND sequence > $4 ORDER BY sequence LIMIT $5",
        tx.tenant(),
        seat.conversation,
        seat.member,
        pager.after_number().unwrap_or_default(),
        pager.fetch(),
    );
    let ratings = rows.fetch_all(&mut **tx).await?.into_iter().map(|row| {
        let comment = text::stored(row.comment)?;
        let update_time = Some(timestamp(row.update_time));
        Ok((
            Cursor::at_number(row.sequence),
            pb::Rating { sequence: row.sequence, verdict: row.verdict, comment, update_time },
        ))
    });
    Ok(pager.page(ratings.collect::<Result<Vec<_>>>()?))
}
