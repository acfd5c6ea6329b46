//! A member's calls about tasks and their notifications.

use custody_proto::journal::v1::{
    self as pb, Task, notification_service_client::NotificationServiceClient, task_service_client::TaskServiceClient,
};

use crate::{
    Items, Member, MemberChannel, Result,
    call::{call, list, request_id},
};

/// The generated stubs for tasks. They name the caller and add nothing else.
impl Member {
    /// The journal's `TaskService`.
    pub fn tasks(&self) -> TaskServiceClient<MemberChannel> {
        TaskServiceClient::new(self.on(&self.client.journal))
    }

    /// The journal's `NotificationService`.
    pub fn notifications(&self) -> NotificationServiceClient<MemberChannel> {
        NotificationServiceClient::new(self.on(&self.client.journal))
    }
}

/// Tasks and notifications.
impl Member {
    /// Schedules a task.
    pub async fn create_task(&self, task: Task) -> Result<Task> {
        let request = pb::CreateTaskRequest { request_id: request_id(), task: Some(task) };
        Ok(call!(self.tasks().create_task(request)).await?.task.unwrap_or_default())
    }

    /// One task, with its instructions and its grant.
    pub async fn get_task(&self, id: &str) -> Result<Task> {
        Ok(call!(self.tasks().get_task(pb::GetTaskRequest { task_id: id.to_owned() })).await?.task.unwrap_or_default())
    }

    /// The caller's tasks, latest first.
    pub fn list_tasks(&self) -> Items<Task> {
        list!(self.tasks().list_tasks(pb::ListTasksRequest::default()).tasks)
    }

    /// Stops scheduling until it is resumed.
    pub async fn pause_task(&self, id: &str) -> Result<Task> {
        let request = pb::PauseTaskRequest { request_id: request_id(), task_id: id.to_owned() };
        Ok(call!(self.tasks().pause_task(request)).await?.task.unwrap_or_default())
    }

    /// Schedules a paused task again.
    pub async fn resume_task(&self, id: &str) -> Result<Task> {
        let request = pb::ResumeTaskRequest { request_id: request_id(), task_id: id.to_owned() };
        Ok(call!(self.tasks().resume_task(request)).await?.task.unwrap_or_default())
    }

    /// Starts an occurrence of the task now, outside its schedule.
    pub async fn run_task(&self, id: &str) -> Result<pb::Occurrence> {
        let request = pb::RunTaskRequest { request_id: request_id(), task_id: id.to_owned() };
        Ok(call!(self.tasks().run_task(request)).await?.occurrence.unwrap_or_default())
    }

    /// Stops scheduling for good, and cancels the run that has not ended.
    pub async fn cancel_task(&self, id: &str) -> Result<Task> {
        let request = pb::CancelTaskRequest { request_id: request_id(), task_id: id.to_owned() };
        Ok(call!(self.tasks().cancel_task(request)).await?.task.unwrap_or_default())
    }

    /// Cancels a task and ends access to it. Its history stays.
    pub async fn delete_task(&self, id: &str) -> Result<()> {
        let request = pb::DeleteTaskRequest { request_id: request_id(), task_id: id.to_owned() };
        call!(self.tasks().delete_task(request)).await.map(drop)
    }

    /// A task's occurrences, latest first.
    pub fn list_occurrences(&self, task_id: &str) -> Items<pb::Occurrence> {
        let request = pb::ListOccurrencesRequest { task_id: task_id.to_owned(), ..Default::default() };
        list!(self.tasks().list_occurrences(request).occurrences)
    }

    /// The caller's notifications, latest first.
    pub fn list_notifications(&self, unread_only: bool) -> Items<pb::Notification> {
        let request = pb::ListNotificationsRequest { unread_only, ..Default::default() };
        list!(self.notifications().list_notifications(request).notifications)
    }

    /// Marks a notification read. It stays in the list.
    pub async fn mark_notification_read(&self, id: &str) -> Result<pb::Notification> {
        let request = pb::MarkNotificationReadRequest { notification_id: id.to_owned() };
        Ok(call!(self.notifications().mark_notification_read(request)).await?.notification.unwrap_or_default())
    }
}
