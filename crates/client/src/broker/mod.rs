//! Calls to outside APIs, with secrets that only the credential broker sees.
//!
//! ```no_run
//! # async fn example(member: custody_client::Member) -> custody_client::Result<()> {
//! use custody_client::proto::credential_broker::v1::{ReserveCallRequest, SearchOperationsRequest};
//!
//! let query = SearchOperationsRequest { query: "list pets".into(), ..Default::default() };
//! let operation_id = member.search_operations(query).await?.operations.remove(0).id;
//! let reserved = member.reserve_call(ReserveCallRequest { operation_id, ..Default::default() }).await?;
//! if let Some(reply) = member.invoke_call(&reserved, r#"{"limit": 3}"#).await?.reply {
//!     let status = reply.status;
//!     println!("{status}: {} bytes", reply.bytes().await?.len());
//! }
//! # Ok(())
//! # }
//! ```

mod applications;
mod bindings;
mod calls;
mod connections;
mod credentials;
mod sources;

use std::fmt;

use custody_proto::credential_broker::v1 as pb;
use futures::{Stream, StreamExt, TryStreamExt};

pub use self::applications::Applications;
use crate::{Items, Result};

/// An outside API's response, with the call's secrets removed.
#[non_exhaustive]
pub struct Reply {
    /// The HTTP status code.
    pub status: u16,
    /// The response's headers, with their names in lower case.
    pub headers: Vec<pb::Header>,
    /// The body, streamed as it arrives. It is complete only if the stream ends with no error.
    pub body: Items<Vec<u8>>,
}

impl Reply {
    fn new(
        head: pb::Reply,
        rest: impl Stream<Item = Result<Option<pb::Reply>, tonic::Status>> + Send + 'static,
    ) -> Self {
        let body = rest.map_ok(|reply| reply.unwrap_or_default().data).err_into().boxed();
        Self { status: head.status.try_into().unwrap_or_default(), headers: head.headers, body }
    }

    /// Waits for the whole body.
    pub async fn bytes(self) -> Result<Vec<u8>> {
        self.body.try_concat().await
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Reply").field("status", &self.status).finish_non_exhaustive()
    }
}

/// The result of invoking a call.
#[derive(Debug)]
#[non_exhaustive]
pub struct Invoked {
    /// The call's receipt, as it stood when the head of the reply arrived.
    pub receipt: pb::Receipt,
    /// The reply, or `None` if the call had already been sent.
    pub reply: Option<Reply>,
}
