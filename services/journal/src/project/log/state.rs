//! Derives a project's current state from its log. It reads a bounded number of events, however long the log is.

use std::collections::HashSet;

use custody_proto::journal::v1::{ProjectEventKind as Kind, ProjectState};
use custody_runtime::{
    Result,
    store::{Tx, sql},
};
use uuid::Uuid;

const LISTED: usize = 20;
const FILE_CHANGES_READ: i32 = 100;

pub async fn derive(tx: &mut Tx, project: Uuid) -> Result<ProjectState> {
    let standing = [Kind::Goal, Kind::WorkItem, Kind::Failure, Kind::Decision].map(i32::from);
    let latest = [Kind::FileChange, Kind::Checkpoint, Kind::HandOff, Kind::Summary].map(i32::from);
    let found = sql::query!(
        r#"SELECT head, (SELECT count(*) FROM journal.standing_events WHERE tenant_id = $1 AND project_id = $2) AS "standing!",
                  ARRAY(SELECT sequence FROM unnest($3::integer[]) AS wanted (kind),
                        LATERAL (SELECT sequence FROM journal.standing_events
                                 WHERE tenant_id = $1 AND project_id = $2 AND kind = wanted.kind ORDER BY 1 DESC LIMIT $4) s
                        UNION ALL SELECT sequence FROM unnest($5::integer[], $6::integer[]) AS wanted (kind, most),
                        LATERAL (SELECT sequence FROM journal.project_events
                                 WHERE tenant_id = $1 AND project_id = $2 AND kind = wanted.kind ORDER BY 1 DESC LIMIT most) e
                        UNION ALL (SELECT sequence FROM (SELECT sequence, subject_key FROM journal.project_events
                                                         WHERE tenant_id = $1 AND project_id = $2 AND status = PROJECT_EVENT_STATUS_FAILED()
                                                         ORDER BY 1 DESC LIMIT 100) f
                                   WHERE (SELECT true FROM journal.project_events
                                          WHERE tenant_id = $1 AND project_id = $2 AND status = PROJECT_EVENT_STATUS_DONE()
                                            AND subject_key = f.subject_key AND sequence > f.sequence LIMIT 1) IS NULL
                                   ORDER BY 1 DESC LIMIT 1)
                        ORDER BY 1 DESC) AS "sequences!"
           FROM journal.projects WHERE tenant_id = $1 AND id = $2"#,
        tx.tenant(),
        project,
        &standing,
        LISTED as i64,
        &latest,
        &[FILE_CHANGES_READ, 1, 1, 1],
    );
    let Some(found) = found.fetch_optional(&mut **tx).await? else { return Ok(ProjectState::default()) };
    let mut state = ProjectState { head: found.head, omitted_count: found.standing, ..Default::default() };
    let mut files = HashSet::new();
    for event in super::load(tx, project, &found.sequences).await? {
        state.omitted_count -= i64::from(standing.contains(&event.kind));
        if matches!(event.kind(), Kind::Failure | Kind::ToolUse | Kind::Command) {
            state.last_failure.get_or_insert_with(|| event.clone());
        }
        match event.kind() {
            Kind::Goal => state.goals.push(event),
            Kind::WorkItem => state.work_items.push(event),
            Kind::Failure => state.failures.push(event),
            Kind::Decision => state.decisions.push(event),
            Kind::Checkpoint => state.checkpoint = Some(event),
            Kind::HandOff => state.hand_off = Some(event),
            Kind::Summary => state.summary = Some(event),
            Kind::FileChange if files.len() < LISTED && files.insert(event.subject.clone()) => {
                state.file_changes.push(event)
            }
            Kind::FileChange | Kind::ToolUse | Kind::Command | Kind::Unspecified => {}
        }
    }
    Ok(state)
}
