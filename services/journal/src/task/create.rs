//! Creating a task.

use std::time::Duration;

use custody_proto::{
    date_time,
    journal::v1::{self as pb, TaskState, task::Schedule as Given},
};
use custody_redact::{Policy, Redacted};
use custody_runtime::{
    Error, Result,
    audit::{Action, Actor, Event, Resource},
    ids::{self, ConversationId, MemberId, TaskId},
    limits::Limits,
    names::Subject,
    store::{
        Tx,
        requests::{Attempt, Made},
    },
    text,
};

use super::Schedule;
use crate::{
    access::{Act, Denial, MemberPermit, Verdict, resource},
    grant::Grant,
    run::life,
};

const USUAL_RETRY_DELAY: Duration = Duration::from_secs(30);
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(24 * 3600);

pub struct NewTask {
    attempt: Attempt,
    title: Redacted,
    instructions: Redacted,
    schedule: Schedule,
    /// The expression and the zone.
    cron: Option<(String, &'static str)>,
    pub conversation: Option<ConversationId>,
    grant: Grant,
    max_attempts: i32,
    retry_delay: Duration,
}

impl NewTask {
    pub fn parse(limits: &Limits, policy: &Policy, mut request: pb::CreateTaskRequest) -> Result<Self> {
        let task = request.task.as_mut().ok_or_else(|| Error::invalid("task", "is required"))?;
        if task.instructions.trim().is_empty() {
            return Err(Error::invalid("task.instructions", "is required"));
        }
        let title = text::line(limits, policy, "task.title", &task.title)?;
        let instructions =
            text::body(policy, "task.instructions", &task.instructions, "instruction_bytes", limits.instruction_bytes)?;
        (task.title, task.instructions) = (title.as_str().to_owned(), instructions.as_str().to_owned());
        let (schedule, cron) = match &task.schedule {
            Some(Given::OnceTime(time)) => {
                let time = date_time(*time).filter(|time| time.timestamp() >= 0);
                (
                    Schedule::Once(
                        time.ok_or_else(|| Error::invalid("task.once_time", "must lie in the years 1970 to 9999"))?,
                    ),
                    None,
                )
            }
            Some(Given::Cron(cron)) => {
                let expression = Vec::from_iter(cron.expression.split_whitespace()).join(" ");
                let (schedule, zone) = Schedule::cron(&expression, cron.time_zone.trim())?;
                (schedule, Some((expression, zone)))
            }
            None => return Err(Error::invalid("task.schedule", "is required: once_time or cron")),
        };
        let retry_delay = task.retry_delay.map_or(Some(USUAL_RETRY_DELAY), crate::span::parse);
        let retry_delay = retry_delay.filter(|delay| *delay <= LONGEST_RETRY_DELAY);
        Ok(Self {
            title,
            instructions,
            schedule,
            cron,
            conversation: ids::parse_optional("task.conversation_id", &task.conversation_id)?.map(ConversationId),
            grant: Grant::parse(limits, "task.grant", task.grant.get_or_insert_default())?,
            max_attempts: life::max_attempts("task.max_attempts", task.max_attempts)?,
            retry_delay: retry_delay.ok_or_else(|| Error::invalid("task.retry_delay", "must be from zero to a day"))?,
            attempt: Attempt::new("CreateTask", &request.request_id, &request)?,
        })
    }
}

pub async fn create(permit: MemberPermit<Act>, subject: &Subject, limits: &Limits, new: NewTask) -> Verdict<pb::Task> {
    let (mut tx, member) = (permit.tx, permit.member);
    if let Some(made) = new.attempt.earlier(&mut tx, member.0).await? {
        let earlier = super::rows(&mut tx, &made.ids).await?.pop().filter(|task| !task.deleted);
        return Ok(super::describe(&mut tx, earlier.ok_or(Denial::NoSuchTask)?.id).await?);
    }
    let room = resource::task_room(&mut tx, subject, new.conversation).await?;
    resource::may_grant(&mut tx, subject, room, &new.grant.uses).await?;
    check_quota(&mut tx, member, limits.member_tasks).await?;
    let now = sqlx::query_scalar!(r#"SELECT clock_timestamp() AS "now!""#).fetch_one(&mut *tx).await?;
    let first =
        new.schedule.first(now).ok_or_else(|| Error::invalid("task.cron.expression", "names no day that will come"))?;
    let (grant, (cron, zone)) = (new.grant.store(&mut tx, member).await?, new.cron.unzip());
    let id = sqlx::query_scalar!(
        "INSERT INTO journal.tasks (member_id, title, instructions, rules_version, once_time, cron, time_zone,
                                    conversation_id, grant_id, max_attempts, retry_seconds, state, next_time)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13) RETURNING id",
        member.0,
        new.title.as_str(),
        new.instructions.as_str().as_bytes(),
        new.instructions.rules_version(),
        cron.is_none().then_some(first),
        cron,
        zone,
        new.conversation.map(|id| id.0),
        grant,
        new.max_attempts,
        new.retry_delay.as_secs_f64(),
        TaskState::Scheduled as i32,
        first,
    )
    .fetch_one(&mut *tx)
    .await?;
    let event = Event::new(&tx, Actor::Member(member), Action::TaskCreate, Resource::Task(TaskId(id)));
    event.related(grant).record(&mut tx).await?;
    new.attempt.record(&mut tx, member.0, Made::id(id)).await?;
    let task = super::describe(&mut tx, id).await?;
    tx.commit().await?;
    Ok(task)
}

async fn check_quota(tx: &mut Tx, member: MemberId, most: usize) -> Result<()> {
    tx.take_turn(ids::hashed(&[b"tasks", member.0.as_bytes()])).await?;
    let count = sqlx::query_scalar!(
        r#"SELECT count(*) AS "count!" FROM journal.tasks WHERE tenant_id = $1 AND member_id = $2 AND state IN (1, 2)"#,
        tx.tenant().0,
        member.0,
    );
    if count.fetch_one(&mut **tx).await? < most as i64 {
        return Ok(());
    }
    let message = format!("this member has {most} scheduled or paused tasks; cancel one, or raise limits.member_tasks");
    Err(custody_runtime::limits::full(message, most).with("limit", "limits.member_tasks"))
}
