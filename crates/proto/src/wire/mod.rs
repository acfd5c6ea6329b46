//! What the generated stubs call.
//!
//! A unary call passes through tonic with its messages' types erased, so tonic is compiled once for all of them.
//! There are few streaming RPCs, and they keep their types.

pub mod client;
pub mod server;

use bytes::{Buf, Bytes};
use prost::Message;
use tonic::{
    Status,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
};

trait Outgoing: Send + Sync {
    fn write(&self, buffer: &mut EncodeBuf<'_>);
}

impl<M: Message> Outgoing for M {
    fn write(&self, buffer: &mut EncodeBuf<'_>) {
        self.encode_raw(buffer);
    }
}

fn decode<M: Message + Default>(bytes: Bytes) -> Result<M, Status> {
    M::decode(bytes).map_err(undecodable)
}

fn undecodable(error: prost::DecodeError) -> Status {
    Status::internal(error.to_string())
}

/// A codec that encodes any message, and returns an incoming one as raw bytes. It copies neither, since a message can
/// hold a secret.
struct Erased;

impl Codec for Erased {
    type Encode = Box<dyn Outgoing>;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Erased {
    type Item = Box<dyn Outgoing>;
    type Error = Status;

    fn encode(&mut self, message: Self::Item, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        (*message).write(buffer);
        Ok(())
    }
}

impl Decoder for Erased {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }
}
