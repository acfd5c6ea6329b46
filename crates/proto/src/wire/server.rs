//! Answering calls.

use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, future::BoxFuture};
use prost::Message;
use tonic::{Request, Response, Status, Streaming, body::Body, codegen::http, server::Grpc};
use tonic_prost::ProstCodec;
use tower::service_fn;

use super::{Erased, Outgoing, decode};

type Answer<'a, R> = BoxFuture<'a, Result<Response<R>, Status>>;
/// One method of a service's trait.
type Method<T, Q, R> = for<'a> fn(&'a T, Request<Q>) -> Answer<'a, R>;
type Served = BoxFuture<'static, http::Response<Body>>;

/// One RPC, with its handler.
pub struct Route {
    /// Such as `/custody.journal.v1.EntryService/AppendEntries`.
    pub path: &'static str,
    serve: Box<dyn Fn(http::Request<Body>, usize) -> Served + Send + Sync>,
}

impl Route {
    /// Serves one request, and refuses a message of more than `most_bytes`.
    pub fn serve(&self, request: http::Request<Body>, most_bytes: usize) -> Served {
        (self.serve)(request, most_bytes)
    }
}

pub(crate) fn unary<T, Q, R>(path: &'static str, handler: &Arc<T>, method: Method<T, Q, R>) -> Route
where
    T: Send + Sync + 'static,
    Q: Message + Default + 'static,
    R: Message + 'static,
{
    let handler = handler.clone();
    let answer = move |request: Request<Bytes>| -> Answer<'static, Box<dyn Outgoing>> {
        let handler = handler.clone();
        Box::pin(async move {
            let (metadata, extensions, bytes) = request.into_parts();
            let response = method(&handler, Request::from_parts(metadata, extensions, decode(bytes)?)).await?;
            Ok(response.map(|message| Box::new(message) as _))
        })
    };
    erased(path, Arc::new(answer))
}

type ErasedMethod = dyn Fn(Request<Bytes>) -> Answer<'static, Box<dyn Outgoing>> + Send + Sync;

#[inline(never)]
fn erased(path: &'static str, answer: Arc<ErasedMethod>) -> Route {
    let serve = move |request, most_bytes| -> Served {
        let mut grpc = Grpc::new(Erased).max_decoding_message_size(most_bytes);
        let answer = answer.clone();
        Box::pin(async move { grpc.unary(service_fn(move |request| answer(request)), request).await })
    };
    Route { path, serve: Box::new(serve) }
}

/// Defines the function for one kind of streaming RPC, which has the name of tonic's method for that kind.
macro_rules! streaming_route {
    ($kind:ident $(<$stream:ident>)?, $input:ty, $output:ty) => {
        pub(crate) fn $kind<T, Q, R $(, $stream)?>(
            path: &'static str,
            handler: &Arc<T>,
            method: Method<T, $input, $output>,
        ) -> Route
        where
            T: Send + Sync + 'static,
            Q: Message + Default + 'static,
            R: Message + 'static,
            $($stream: Stream<Item = Result<R, Status>> + Send + 'static,)?
        {
            let handler = handler.clone();
            let serve = move |request, most_bytes| -> Served {
                let handler = handler.clone();
                let answer = service_fn(move |request| -> Answer<'static, $output> {
                    let handler = handler.clone();
                    Box::pin(async move { method(&handler, request).await })
                });
                let mut grpc = Grpc::new(ProstCodec::<R, Q>::default()).max_decoding_message_size(most_bytes);
                Box::pin(async move { grpc.$kind(answer, request).await })
            };
            Route { path, serve: Box::new(serve) }
        }
    };
}

streaming_route!(server_streaming<S>, Q, S);
streaming_route!(client_streaming, Streaming<Q>, R);
streaming_route!(streaming<S>, Streaming<Q>, S);
