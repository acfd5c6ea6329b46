//! Limits the memory of the responses that callers have yet to read. HTTP/2 buffers each until the caller's
//! flow-control window has room for it.

use futures::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use prost::bytes::Bytes;
use tonic::{Status, body::Body};

use crate::{Result, call::load::Share};

/// A response up to this size is never refused.
const SMALL_RESPONSE_BYTES: usize = 32 * 1024;

struct Counted {
    bytes: Bytes,
    _share: Share,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Wraps `body` so that `admit` is called with the length of each large message. If it refuses, the call ends with its
/// error instead of that message.
pub(super) fn bound(body: Body, admit: impl Fn(usize) -> Result<Share> + Send + 'static) -> Body {
    let frames = stream::unfold(Some((body, admit)), |open| async {
        let (mut body, admit) = open?;
        let frame = match body.frame().await?.map(Frame::into_data) {
            Ok(Ok(bytes)) if bytes.len() > SMALL_RESPONSE_BYTES => match admit(bytes.len()) {
                Ok(_share) => Ok(Frame::data(Bytes::from_owner(Counted { bytes, _share }))),
                Err(error) => {
                    let mut trailers = http::HeaderMap::new();
                    return Some((
                        Status::from(error).add_header(&mut trailers).map(|()| Frame::trailers(trailers)),
                        None,
                    ));
                }
            },
            other => other.map(|data| data.map_or_else(|trailers| trailers, Frame::data)),
        };
        Some((frame, Some((body, admit))))
    });
    Body::new(StreamBody::new(frames.fuse()))
}
