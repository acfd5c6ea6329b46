//! The loop of a job that takes a queue's rows one at a time.

use prost::Message;

use super::{Claimed, Next, Queue};
use crate::{Result, background::Job, store::Db};

/// The work for each row of one queue. `Context::serve_queue` starts it.
pub trait QueueJob: Send + Sync + 'static {
    type Item: Message + Default + 'static;

    /// The job's name in logs and metrics.
    const NAME: &'static str;
    const QUEUE: Queue<Self::Item>;

    /// Waits until rows may be taken. A job that must pause during a restore does so here.
    fn ready(&self) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Does one row's work. If it fails, the row is tried again later, and the job goes on to the next.
    fn work(&self, row: &Claimed<Self::Item>) -> impl Future<Output = Result<Next>> + Send;
}

pub(crate) struct QueueLoop<J> {
    pub db: Db,
    pub job: J,
}

impl<J: QueueJob> Job for QueueLoop<J> {
    const NAME: &'static str = J::NAME;

    async fn round(&mut self) -> Result<()> {
        self.job.ready().await;
        let Some(row) = J::QUEUE.next(&self.db).await? else { return Ok(()) };
        J::QUEUE.attempt(&self.db, &row, self.job.work(&row)).await
    }
}
