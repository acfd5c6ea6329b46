//! Weighs a request before it is decoded. Two bytes on the wire can become hundreds in memory, so
//! a limit on bytes alone does not bound what decoding costs.

use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost_reflect::{Kind, MessageDescriptor};
use tonic::body::Body;

use crate::{
    Error, Reason, Result,
    limits::{Limits, exceeded},
};

/// gRPC's flag and length.
const FRAME_BYTES: usize = 5;

pub(super) async fn request(limits: &Limits, message: MessageDescriptor, body: Incoming) -> Result<Body> {
    let bytes = match Limited::new(body, FRAME_BYTES + limits.request_bytes).collect().await {
        Ok(collected) => collected.to_bytes(),
        Err(error) if error.is::<LengthLimitError>() => {
            return Err(exceeded(&"request", "is over", "request_bytes", limits.request_bytes));
        }
        Err(_) => return Err(Error::new(Reason::RequestMalformed, "the request was cut short; send it again")),
    };
    let (encoded, most) = (bytes.get(FRAME_BYTES..).unwrap_or_default(), limits.request_items);
    // What cannot be read this far is left for the decoder to refuse, which it does at the same byte.
    if encoded.len() / 2 > most && has_more_items(message, encoded, most) == Some(true) {
        return Err(exceeded(&"request", "has more messages and strings than", "request_items", most));
    }
    Ok(Body::new(Full::new(bytes)))
}

/// Goes depth first, as the decoder will.
fn has_more_items(message: MessageDescriptor, encoded: &[u8], most: usize) -> Option<bool> {
    let (mut open, mut items) = (vec![(message, encoded)], 0);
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
