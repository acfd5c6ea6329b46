//! Calls any RPC by its name, with bytes.

use futures::TryStreamExt;
use prost::bytes::{Buf, BufMut};
use tonic::{
    Request, Status, Streaming,
    client::Grpc,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
    transport::Channel,
};

/// Sends one request, and returns the first response. `rpc` is a path such as
/// `custody.journal.v1.MemberService/GetSelf`.
pub async fn call(
    channel: Channel,
    rpc: &str,
    metadata: &[(&'static str, &str)],
    body: Vec<u8>,
) -> Result<Vec<u8>, Status> {
    open(channel, rpc, metadata, vec![body]).await?.message().await?.ok_or_else(|| Status::unknown("no response"))
}

/// Sends any number of requests, and returns all the responses.
pub async fn call_all(
    channel: Channel,
    rpc: &str,
    metadata: &[(&'static str, &str)],
    bodies: Vec<Vec<u8>>,
) -> Result<Vec<Vec<u8>>, Status> {
    open(channel, rpc, metadata, bodies).await?.try_collect().await
}

async fn open(
    channel: Channel,
    rpc: &str,
    metadata: &[(&'static str, &str)],
    bodies: Vec<Vec<u8>>,
) -> Result<Streaming<Vec<u8>>, Status> {
    let mut request = Request::new(futures::stream::iter(bodies));
    for (key, value) in metadata {
        request.metadata_mut().append(*key, value.parse().expect("an ASCII value"));
    }
    let mut grpc = Grpc::new(channel);
    grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
    Ok(grpc.streaming(request, format!("/{rpc}").parse().expect("a path"), Bytes).await?.into_inner())
}

struct Bytes;

impl Codec for Bytes {
    type Encode = Vec<u8>;
    type Decode = Vec<u8>;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Bytes {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, item: Vec<u8>, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&item);
        Ok(())
    }
}

impl Decoder for Bytes {
    type Item = Vec<u8>;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Vec<u8>>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining()).to_vec()))
    }
}
