//! What every wrapped call shares: a request id, a deadline, retries and paging.

use std::time::Duration;

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use tokio::time::{Instant, sleep};
use tonic::{Code, Request, Response, Status};
use uuid::Uuid;

use crate::{Error, Result};

/// Items that are fetched as they are needed. An error is the last item.
pub type Items<T> = BoxStream<'static, Result<T>>;

/// The page size for lists of small items. A service returns fewer if its limit is lower.
pub(crate) const PAGE_SIZE: i32 = 1000;

const RETRIES: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(50);

/// Makes the unary call `$stub.$rpc($request)` for a `Member` or an `Operator`, by way of [`unary`].
macro_rules! call {
    ($actor:ident.$stub:ident().$rpc:ident($request:expr)) => {
        $crate::call::unary($actor.client.timeout, $request, |request| {
            let mut stub = $actor.$stub();
            async move { stub.$rpc(request).await }
        })
    };
}

/// Streams the field `$items` of every page of `$stub.$rpc($request)`, by way of [`pages`].
macro_rules! list {
    ($actor:ident.$stub:ident().$rpc:ident($request:expr).$items:ident) => {{
        let actor = $actor.clone();
        let first = $request;
        $crate::call::pages(first.page_token.clone(), move |page_token| {
            let actor = actor.clone();
            let mut request = first.clone();
            request.page_token = page_token;
            async move {
                let page = $crate::call::call!(actor.$stub().$rpc(request)).await?;
                Ok((page.$items, page.next_page_token))
            }
        })
    }};
}

pub(crate) use {call, list};

pub(crate) fn request_id() -> String {
    Uuid::new_v4().to_string()
}

/// The caller's own request id if there is one, and otherwise a new one.
pub(crate) fn request_id_or_new(given: String) -> String {
    if given.is_empty() { request_id() } else { given }
}

/// Sends `message` until it is answered, the retries are spent, or the next try would start after the deadline.
pub(crate) async fn unary<Q: Clone, R, F>(timeout: Duration, message: Q, send: impl Fn(Request<Q>) -> F) -> Result<R>
where
    F: Future<Output = Result<Response<R>, Status>>,
{
    let mut tries = Tries { timeout, deadline: Instant::now() + timeout, backoff: Backoff::default() };
    loop {
        let mut request = Request::new(message.clone());
        request.set_timeout(tries.remaining());
        match send(request).await {
            Ok(response) => return Ok(response.into_inner()),
            Err(status) => tries.wait_after(status).await?,
        }
    }
}

struct Tries {
    timeout: Duration,
    deadline: Instant,
    backoff: Backoff,
}

impl Tries {
    fn remaining(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// Sleeps before the next attempt, or returns the error if the call should not be retried.
    async fn wait_after(&mut self, status: Status) -> Result<()> {
        // tonic reports its own timer, which races the service's, as a cancellation.
        if status.code() == Code::Cancelled && status.message() == "Timeout expired" {
            return Err(timed_out(self.timeout));
        }
        let error = Error::from(status);
        let pause = self.backoff.pause_after(&error).filter(|pause| *pause < self.remaining());
        sleep(pause.ok_or(error)?).await;
        Ok(())
    }
}

pub(crate) fn timed_out(timeout: Duration) -> Error {
    Status::deadline_exceeded(format!("no answer within {timeout:?}; try again, or allow more time")).into()
}

/// Exponential backoff, which counts one call's consecutive failures.
#[derive(Default)]
pub(crate) struct Backoff {
    retries: u32,
}

impl Backoff {
    /// How long to wait before trying again, or `None` to give up.
    pub(crate) fn pause_after(&mut self, error: &Error) -> Option<Duration> {
        if !error.is_transient() || self.retries == RETRIES {
            return None;
        }
        let pause = (FIRST_PAUSE * 2u32.pow(self.retries)).max(error.retry_delay().unwrap_or_default());
        self.retries += 1;
        // Add jitter, so that callers that were refused together do not retry together.
        Some(pause.saturating_add(pause / 1000 * rand::random_range(0..500)))
    }
}

/// Streams the items of every page. `fetch` takes a page token, and returns the page's items and the next token.
pub(crate) fn pages<T, F>(first_token: String, fetch: impl Fn(String) -> F + Send + 'static) -> Items<T>
where
    T: Send + 'static,
    F: Future<Output = Result<(Vec<T>, String)>> + Send + 'static,
{
    stream::try_unfold(Some(first_token), move |token| {
        let page = token.map(&fetch);
        async move {
            let Some(page) = page else { return Result::<_>::Ok(None) };
            let (items, next) = page.await?;
            Ok(Some((stream::iter(items).map(Ok), Some(next).filter(|next| !next.is_empty()))))
        }
    })
    .try_flatten()
    .boxed()
}

#[cfg(test)]
mod tests {
    use futures::{executor::block_on, future::ready};
    use tonic_types::{ErrorDetails, StatusExt};

    use super::*;

    #[test]
    fn only_transient_errors_are_retried_and_only_so_often() {
        assert_eq!(Backoff::default().pause_after(&Status::not_found("").into()), None);

        let mut backoff = Backoff::default();
        let error = Status::unavailable("").into();
        let pauses: Vec<_> = std::iter::from_fn(|| backoff.pause_after(&error)).take(100).collect();
        assert_eq!(pauses.len(), RETRIES as usize);
        assert!(pauses.is_sorted());
    }

    #[test]
    fn a_pause_is_at_least_what_the_service_asked_for() {
        let asked = Duration::from_secs(5);
        let status =
            Status::with_error_details(Code::ResourceExhausted, "", ErrorDetails::with_retry_info(Some(asked)));
        assert!(Backoff::default().pause_after(&status.into()) >= Some(asked));
    }

    #[test]
    fn a_list_goes_on_past_an_empty_page_and_ends_at_an_empty_token() {
        let items = pages(String::new(), |token| {
            ready(Ok(match token.as_str() {
                "" => (vec![1, 2], "second".to_owned()),
                "second" => (vec![], "third".to_owned()),
                _ => (vec![3], String::new()),
            }))
        });
        assert_eq!(block_on(items.try_collect::<Vec<_>>()).unwrap(), [1, 2, 3]);
    }
}
