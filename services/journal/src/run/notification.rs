//! Notifications: how a task's run ended, for its member alone.

use chrono::{DateTime, Utc};
use custody_proto::{
    journal::v1::{self as pb, ErrorClass, RunState, notification_service_server::NotificationService},
    timestamp,
};
use custody_runtime::{
    Error, Reason, Reply, Result,
    call::{
        caller::Caller,
        paging::{Cursor, Pager},
    },
    input::{
        ids,
        redaction::{Derived, Redacted},
        text,
    },
    record::{
        audit::Action,
        origins::{Origin, Origins},
    },
    store::{Tx, column, sql},
};
use tonic::{Request, Response};
use uuid::Uuid;

use crate::{
    Journal,
    access::{
        self, Permit, Read, Write,
        member::Member,
        readable,
        sources::{self, Drawn},
    },
    model::run,
};

struct Row {
    id: Uuid,
    task_id: Uuid,
    run_id: Uuid,
    dropped: bool,
    run_state: i32,
    error_class: i32,
    text: Vec<u8>,
    create_time: DateTime<Utc>,
    read_time: Option<DateTime<Utc>>,
}

/// Adds the notification that tells a member how their task's run ended. `text` is the worker's message for the member,
/// if it wrote one.
///
/// `run` must be the row as it was before the run ended, so that it still names the worker's claim. If anything that
/// the claim could read has since been erased or retracted, `text` might repeat it, so the notification is stored
/// without `text`.
pub async fn add(
    tx: &mut Tx,
    run: &run::Row,
    state: RunState,
    class: ErrorClass,
    text: Option<&Redacted<Derived>>,
) -> Result<()> {
    let given = text.filter(|text| !text.as_str().is_empty());
    let origins = match given.and(run.claim_id) {
        Some(claim) => sources::origins(tx, claim, Drawn::Everything).await?,
        None => Some(Origins::from_iter([Origin::writer(run.member_id)])),
    };
    let text = given.filter(|_| origins.is_some());
    let id = Uuid::new_v4();
    sql::query!(
        "INSERT INTO journal.notifications (id, member_id, task_id, run_id, grant_id, run_state, error_class, text, rules_version, dropped)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
        id,
        run.member_id,
        run.task_id,
        run.id,
        run.grant_id,
        state as i32,
        class as i32,
        text.map_or("", |text| text.as_str()).as_bytes(),
        text.map_or(0, |text| text.rules_version()),
        origins.is_none(),
    )
    .execute(&mut **tx)
    .await?;
    origins.unwrap_or_default().record(tx, id).await
}

#[tonic::async_trait]
impl NotificationService for Journal {
    async fn list_notifications(
        &self,
        request: Request<pb::ListNotificationsRequest>,
    ) -> Reply<pb::ListNotificationsResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let mut permit = access::member::read(&self.tenants, &caller).await?;
        let query = format!("notifications {} {}", permit.member, request.unread_only);
        let pager = Pager::new(&self.limits, &request, &query)?;
        let (notifications, next_page_token) = pager.page(list(&mut permit, request.unread_only, &pager).await?);
        Ok(Response::new(pb::ListNotificationsResponse { notifications, next_page_token }))
    }

    async fn mark_notification_read(
        &self,
        request: Request<pb::MarkNotificationReadRequest>,
    ) -> Reply<pb::MarkNotificationReadResponse> {
        let caller = Caller::of(&request)?;
        let id = ids::parse("notification_id", &request.get_ref().notification_id)?;
        let notification =
            mark_read(access::member::write(&self.tenants, &caller, Action::MemberAct).await?, id).await?;
        Ok(Response::new(pb::MarkNotificationReadResponse { notification: Some(notification) }))
    }
}

async fn list(
    permit: &mut Permit<Member, Read>,
    unread_only: bool,
    pager: &Pager,
) -> Result<Vec<(Cursor, pb::Notification)>> {
    let rows = sql::query_as!(
        Row,
        "SELECT id, task_id, run_id, dropped, run_state, error_class, text, create_time, read_time
         FROM journal.notifications
         WHERE tenant_id = $1 AND member_id = $2 AND (read_time IS NULL OR NOT $3) AND (create_time, id) < ($4, $5)
         ORDER BY create_time DESC, id DESC LIMIT $6",
        permit.tenant(),
        permit.member,
        unread_only,
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    );
    let rows = rows.fetch_all(&mut **permit.tx()).await?;
    describe(permit, rows).await
}

async fn mark_read(mut permit: Permit<Member, Write>, id: Uuid) -> Result<pb::Notification> {
    let rows = sql::query_as!(
        Row,
        "UPDATE journal.notifications SET read_time = coalesce(read_time, clock_timestamp())
         WHERE tenant_id = $1 AND member_id = $2 AND id = $3
         RETURNING id, task_id, run_id, dropped, run_state, error_class, text, create_time, read_time",
        permit.tenant(),
        permit.member,
        id,
    );
    let rows = rows.fetch_all(&mut **permit.tx()).await?;
    let missing = || Error::new(Reason::NotificationNotFound, "this member has no such notification; check the id");
    let (_, notification) = describe(&mut permit, rows).await?.pop().ok_or_else(missing)?;
    permit.commit().await?;
    Ok(notification)
}

async fn describe<Mode>(permit: &mut Permit<Member, Mode>, rows: Vec<Row>) -> Result<Vec<(Cursor, pb::Notification)>> {
    let (tx, reader) = permit.parts();
    let lost = readable::withheld(tx, reader.member, &column(&rows, |row| row.id)).await?;
    let describe = |row: Row| {
        let withheld = row.dropped || lost.contains(&row.id) && !row.text.is_empty();
        let notification = pb::Notification {
            id: row.id.to_string(),
            task_id: row.task_id.to_string(),
            run_id: row.run_id.to_string(),
            run_state: row.run_state,
            error_class: row.error_class,
            text: if withheld { String::new() } else { text::stored(row.text)? },
            withheld,
            create_time: Some(timestamp(row.create_time)),
            read_time: row.read_time.map(timestamp),
        };
        Ok((Cursor::at_time(row.create_time, row.id), notification))
    };
    rows.into_iter().map(describe).collect()
}
