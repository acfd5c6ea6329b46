//! Creating a task.

use std::time::Duration;

use custody_proto::{
    date_time,
    journal::v1::{self as pb, TaskState, task::Schedule as Given},
};
use custody_runtime::{
    Error, Result,
    input::{
        ids::{self, ConversationId, MemberId, TaskId},
        limits::Limits,
        names::Subject,
        redaction::{Authored, Boundary, Redacted},
        text,
    },
    record::audit::{Action, Actor, Event, Resource},
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};

use super::schedule::Schedule;
use crate::{
    access::{Denial, Permit, Verdict, Write, member::Member, resource},
    model::{grant::Grant, span, task},
    run::life,
};

const USUAL_RETRY_DELAY: Duration = Duration::from_secs(30);
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(24 * 3600);

pub struct NewTask {
    attempt: Attempt,
    title: Redacted<Authored>,
    instructions: Redacted<Authored>,
    schedule: Schedule,
    /// The cron expression and its time zone.
    cron: Option<(String, &'static str)>,
    pub conversation: Option<ConversationId>,
    grant: Grant,
    max_attempts: i32,
    retry_delay: Duration,
}

impl NewTask {
    pub fn parse(limits: &Limits, policy: &Boundary<Authored>, mut request: pb::CreateTaskRequest) -> Result<Self> {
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
        let retry_delay = task.retry_delay.map_or(Some(USUAL_RETRY_DELAY), span::parse);
        let retry_delay = retry_delay.filter(|delay| *delay <= LONGEST_RETRY_DELAY);
        Ok(Self {
            title,
            instructions,
            schedule,
            cron,
            conversation: ConversationId::parse_optional("task.conversation_id", &task.conversation_id)?,
            grant: Grant::parse(limits, "task.grant", task.grant.get_or_insert_default())?,
            max_attempts: life::max_attempts("task.max_attempts", task.max_attempts)?,
            retry_delay: retry_delay.ok_or_else(|| Error::invalid("task.retry_delay", "must be from zero to a day"))?,
            attempt: Attempt::of(&request)?,
        })
    }
}

pub async fn create(
    permit: Permit<Member, Write>,
    subject: &Subject,
    limits: &Limits,
    new: NewTask,
) -> Verdict<pb::Task> {
    let answer = async |tx: &mut Tx, _: &Member, made: Made| {
        // A repeat can come after the task has been deleted.
        let task = task::rows(tx, &made.ids).await?.pop().filter(|task| !task.deleted).ok_or(Denial::NoSuchTask)?;
        Ok(super::describe(tx, task.id).await?)
    };
    permit.once_then(new.attempt, async |tx, owner| insert(tx, owner.member, subject, limits, new).await, answer).await
}

async fn insert(tx: &mut Tx, member: MemberId, subject: &Subject, limits: &Limits, new: NewTask) -> Verdict<Done> {
    let room = resource::task_room(tx, subject, new.conversation).await?;
    resource::may_grant(tx, subject, room, &new.grant.uses).await?;
    check_quota(tx, member, limits.member_tasks).await?;
    let now = sql::query_scalar!(r#"SELECT clock_timestamp() AS "now!""#).fetch_one(&mut **tx).await?;
    let first =
        new.schedule.first(now).ok_or_else(|| Error::invalid("task.cron.expression", "names no day that will come"))?;
    let grant = new.grant.store(tx, member).await?;
    let (cron, zone) = new.cron.unzip();
    let id = sql::query_scalar!(
        "INSERT INTO journal.tasks (member_id, title, instructions, rules_version, once_time, cron, time_zone,
                                    conversation_id, grant_id, max_attempts, retry_seconds, state, next_time)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13) RETURNING id",
        member,
        new.title.as_str(),
        new.instructions.as_str().as_bytes(),
        new.instructions.rules_version(),
        cron.is_none().then_some(first),
        cron,
        zone,
        new.conversation,
        grant,
        new.max_attempts,
        new.retry_delay.as_secs_f64(),
        TaskState::Scheduled as i32,
        first,
    )
    .fetch_one(&mut **tx)
    .await?;
    let event = Event::new(tx, Actor::Member(member), Action::TaskCreate, Resource::Task(TaskId(id)));
    Ok(Done::with(event.related(grant)).made(Made::id(id)))
}

async fn check_quota(tx: &mut Tx, member: MemberId, most: usize) -> Result<()> {
    tx.lock(ids::hashed(&[b"tasks", member.0.as_bytes()])).await?;
    let count = sql::query_scalar!(
        r#"SELECT count(*) AS "count!" FROM journal.tasks WHERE tenant_id = $1 AND member_id = $2
             AND state IN (TASK_STATE_SCHEDULED(), TASK_STATE_PAUSED())"#,
        tx.tenant(),
        member,
    );
    if count.fetch_one(&mut **tx).await? < most as i64 {
        return Ok(());
    }
    let message = format!("this member has {most} scheduled or paused tasks; cancel one, or raise limits.member_tasks");
    Err(custody_runtime::input::limits::full(message, most).with("limit", "limits.member_tasks"))
}
