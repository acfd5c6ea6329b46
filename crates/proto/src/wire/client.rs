//! Making calls.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures::{Stream, future::BoxFuture};
use prost::Message;
use tonic::{
    Request, Response, Status, Streaming,
    body::Body,
    client::{Grpc, GrpcService},
    codegen::{Body as HttpBody, StdError, http::uri::PathAndQuery},
};
use tonic_prost::ProstCodec;

use super::{Erased, Outgoing, decode};

/// What a client calls through, such as a `Channel`.
pub trait Transport:
    GrpcService<Body, Future: Send, ResponseBody: HttpBody<Data = Bytes, Error: Into<StdError> + Send> + Send + 'static>
    + Send
{
}

impl<T> Transport for T where
    T: GrpcService<
            Body,
            Future: Send,
            ResponseBody: HttpBody<Data = Bytes, Error: Into<StdError> + Send> + Send + 'static,
        > + Send
{
}

/// A call, which is made when it is awaited.
pub type Call<'a, R> = BoxFuture<'a, Result<Response<R>, Status>>;

/// A call with one request and one response, which is made when it is awaited.
#[must_use = "a call is made only when it is awaited"]
pub struct Unary<'a, R> {
    call: Call<'a, Bytes>,
    decode: fn(Bytes) -> Result<R, Status>,
}

impl<R> Future for Unary<'_, R> {
    type Output = Result<Response<R>, Status>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let (metadata, bytes, extensions) = ready!(self.call.as_mut().poll(context))?.into_parts();
        Poll::Ready(Ok(Response::from_parts(metadata, (self.decode)(bytes)?, extensions)))
    }
}

pub(crate) fn unary<'a, Q: Message + 'static, R: Message + Default>(
    grpc: &'a mut Grpc<impl Transport>,
    path: &'static str,
    request: Request<Q>,
) -> Unary<'a, R> {
    Unary { call: erased(grpc, path, request.map(|message| Box::new(message) as _)), decode }
}

fn erased<'a>(
    grpc: &'a mut Grpc<impl Transport>,
    path: &'static str,
    request: Request<Box<dyn Outgoing>>,
) -> Call<'a, Bytes> {
    Box::pin(async move { when_ready(grpc).await?.unary(request, PathAndQuery::from_static(path), Erased).await })
}

pub(crate) fn server_streaming<'a, Q: Message + 'static, R: Message + Default + 'static>(
    grpc: &'a mut Grpc<impl Transport>,
    path: &'static str,
    request: Request<Q>,
) -> Call<'a, Streaming<R>> {
    streaming(grpc, path, request.map(|message| futures::stream::iter([message])))
}

pub(crate) fn client_streaming<'a, Q: Message + 'static, R: Message + Default + 'static>(
    grpc: &'a mut Grpc<impl Transport>,
    path: &'static str,
    request: Request<impl Stream<Item = Q> + Send + 'static>,
) -> Call<'a, R> {
    let path = PathAndQuery::from_static(path);
    Box::pin(async move { when_ready(grpc).await?.client_streaming(request, path, ProstCodec::default()).await })
}

pub(crate) fn streaming<'a, Q: Message + 'static, R: Message + Default + 'static>(
    grpc: &'a mut Grpc<impl Transport>,
    path: &'static str,
    request: Request<impl Stream<Item = Q> + Send + 'static>,
) -> Call<'a, Streaming<R>> {
    let path = PathAndQuery::from_static(path);
    Box::pin(async move { when_ready(grpc).await?.streaming(request, path, ProstCodec::default()).await })
}

async fn when_ready<T: Transport>(grpc: &mut Grpc<T>) -> Result<&mut Grpc<T>, Status> {
    let not_ready = |error: T::Error| Status::unknown(format!("the channel is not ready: {}", error.into()));
    grpc.ready().await.map_err(not_ready)?;
    Ok(grpc)
}
