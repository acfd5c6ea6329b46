//! Checks a request's size and its number of items before it is decoded. Two bytes on the wire can become hundreds in
//! memory, so a limit on bytes alone does not bound what decoding costs.

use std::sync::Arc;

use futures::stream;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use prost::{
    bytes::{Bytes, BytesMut},
    encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field},
};
use prost_reflect::{Kind, MessageDescriptor};
use tonic::{Status, body::Body};

use crate::{
    Error, Reason, Result,
    input::limits::{Limits, exceeded},
};

/// The size of gRPC's message prefix: a compression flag and a length.
const FRAME_BYTES: usize = 5;

/// Reads and checks the request of an RPC that takes one message. `admit` gets its length before the rest is read.
pub(super) async fn request<T>(
    limits: &Limits,
    message: MessageDescriptor,
    mut body: Incoming,
    admit: impl FnOnce(usize) -> Result<T>,
) -> Result<(Body, Option<T>)> {
    let mut buffer = BytesMut::new();
    let admitted = next_length(limits, &mut body, &mut buffer).await?.map(admit).transpose()?;
    let framed = next_message(limits, &mut body, &mut buffer).await?.unwrap_or_default();
    if !buffer.is_empty() || read(&mut body, &mut buffer, 1).await? {
        return Err(Error::malformed());
    }
    check_items(limits, message, &framed)?;
    Ok((Body::new(Full::new(framed)), admitted))
}

/// Checks each message of a request stream. The handler receives an error in place of a refused message.
///
/// `admit` is called with the length of the first message. What it returns is held until the handler asks for the
/// second message, by which time the stream counts against the limit on concurrent streams (`Slots`).
pub(super) fn stream<T: Send + 'static>(
    limits: Arc<Limits>,
    message: MessageDescriptor,
    body: Incoming,
    admit: impl FnOnce(usize) -> Result<T> + Send + 'static,
) -> Body {
    let messages = stream::try_unfold(
        (body, BytesMut::new(), Some(admit), None),
        move |(mut body, mut buffer, admit, earlier)| {
            let limits = limits.clone();
            let message = message.clone();
            drop(earlier);
            async move {
                let length = next_length(&limits, &mut body, &mut buffer).await?;
                let admitted = admit.zip(length).map(|(admit, length)| admit(length)).transpose()?;
                let Some(framed) = next_message(&limits, &mut body, &mut buffer).await? else { return Ok(None) };
                check_items(&limits, message, &framed)?;
                Ok::<_, Status>(Some((Frame::data(framed), (body, buffer, None, admitted))))
            }
        },
    );
    Body::new(StreamBody::new(messages))
}

async fn next_message(limits: &Limits, body: &mut Incoming, buffer: &mut BytesMut) -> Result<Option<Bytes>> {
    let Some(length) = next_length(limits, body, buffer).await? else { return Ok(None) };
    read(body, buffer, FRAME_BYTES + length).await?;
    Ok(Some(buffer.split_to(FRAME_BYTES + length).freeze()))
}

async fn next_length(limits: &Limits, body: &mut Incoming, buffer: &mut BytesMut) -> Result<Option<usize>> {
    read(body, buffer, FRAME_BYTES).await?;
    match buffer.first_chunk().map(|&[_, a, b, c, d]| u32::from_be_bytes([a, b, c, d]) as usize) {
        Some(length) if length > limits.request_bytes => Err(too_long(limits)),
        length => Ok(length),
    }
}

/// Reads until the buffer has `wanted` bytes. Returns `false` if the buffer is empty and the body has ended.
async fn read(body: &mut Incoming, buffer: &mut BytesMut, wanted: usize) -> Result<bool> {
    buffer.reserve(wanted.saturating_sub(buffer.len()));
    while buffer.len() < wanted {
        match body.frame().await {
            Some(Ok(frame)) => buffer.extend_from_slice(frame.data_ref().map_or(&[], |data| data)),
            None if buffer.is_empty() => return Ok(false),
            // Fail here, because tonic would show a cancelled stream to the handler as one that had ended normally.
            None | Some(Err(_)) => return Err(cut_short()),
        }
    }
    Ok(true)
}

fn too_long(limits: &Limits) -> Error {
    exceeded(&"request", "is over", "request_bytes", limits.request_bytes)
}

fn cut_short() -> Error {
    Error::new(Reason::RequestMalformed, "the request was cut short; send it again")
}

fn check_items(limits: &Limits, message: MessageDescriptor, framed: &[u8]) -> Result<()> {
    let encoded = framed.get(FRAME_BYTES..).unwrap_or_default();
    let most = limits.request_items;
    // A malformed message is left for the decoder to refuse, which it does at the byte where the count stopped.
    if encoded.len() / 2 > most && has_more_items(message, encoded, most) == Some(true) {
        return Err(exceeded(&"request", "has more messages and strings than", "request_items", most));
    }
    Ok(())
}

/// Returns whether the message has more than `most` items, or `None` if it is malformed. It walks depth first, as the
/// decoder will.
fn has_more_items(message: MessageDescriptor, encoded: &[u8], most: usize) -> Option<bool> {
    let mut open = vec![(message, encoded)];
    let mut items = 0;
    while let Some((message, rest)) = open.last_mut() {
        if rest.is_empty() {
            open.pop();
            continue;
        }
        let (tag, wire_type) = decode_key(rest).ok()?;
        if wire_type != WireType::LengthDelimited {
            skip_field(wire_type, tag, rest, DecodeContext::default()).ok()?;
            continue;
        }
        let length = decode_varint(rest).ok()?;
        let (value, Some(field)) = (rest.split_off(..usize::try_from(length).ok()?)?, message.get_field(tag)) else {
            continue;
        };
        match field.kind() {
            Kind::Message(inner) => open.push((inner, value)),
            _ if field.is_list() => {}
            _ => continue,
        }
        items += 1;
        if items > most {
            return Some(true);
        }
    }
    Some(false)
}
