//! Passes a reply on as it arrives: decompressed, bounded, and without the call's secrets.

mod challenge;
mod scrub;
mod view;

use std::{io, pin::Pin};

use async_compression::tokio::bufread::{GzipDecoder, ZlibDecoder};
use custody_proto::credential_broker::v1 as pb;
use custody_runtime::{Error, Reason, Result};
use futures::stream;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use reqwest::Response;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt},
    sync::mpsc::Sender,
};
use tokio_util::io::StreamReader;
use zeroize::Zeroizing;

use self::scrub::{Needles, Scrubber};
use crate::{Broker, connection::Connect, secret::InHand};

const CHUNK_BYTES: usize = 32 << 10;

/// These headers are not passed on. They would give a session away, or describe a transfer that the caller does not
/// see.
const DROPPED_HEADERS: [&str; 10] = [
    "mcp-session-id",
    "set-cookie",
    "set-cookie2",
    "connection",
    "keep-alive",
    "transfer-encoding",
    "trailer",
    "content-encoding",
    "content-length",
    "dpop-nonce",
];

/// The head of a reply, with its body unread.
pub struct Answer {
    pub response: Response,
    pub hand: Option<InHand>,
    pub rejects_token: bool,
    pub connect: Option<Connect>,
}

impl Answer {
    /// Makes an answer of a body that has been read.
    pub fn made(status: StatusCode, media_type: Option<HeaderValue>, body: Vec<u8>, hand: Option<InHand>) -> Self {
        let mut response = http::Response::new(body);
        *response.status_mut() = status;
        response.headers_mut().extend(media_type.map(|value| (header::CONTENT_TYPE, value)));
        Self { response: response.into(), hand, rejects_token: false, connect: None }
    }

    /// Streams the reply to the caller, with `wrap` making each message. If the caller hangs up, it stops without an
    /// error.
    pub async fn relay<T>(self, broker: &Broker, sender: &Sender<T>, wrap: impl FnMut(pb::Reply) -> T) -> Result<()> {
        tokio::select! {
            () = sender.closed() => Ok(()),
            relayed = tokio::time::timeout(broker.settings.reply_timeout, self.pass_on(broker, sender, wrap)) => {
                relayed.unwrap_or_else(|_| Err(broken("took longer than service.reply_timeout")))
            }
        }
    }

    async fn pass_on<T>(self, broker: &Broker, sender: &Sender<T>, mut wrap: impl FnMut(pb::Reply) -> T) -> Result<()> {
        self.check_authorization(broker).await?;
        let Self { response, hand, .. } = self;
        // The needles (the forms of the secret to search for) are built again for each chunk, so that only locked
        // memory holds the secret while a slow reply is awaited.
        let needles = || needles(hand.as_ref());
        let head = pb::Reply {
            status: response.status().as_u16().into(),
            headers: headers(response.headers(), &needles()?),
            data: Vec::new(),
        };
        drop(sender.send(wrap(head)).await);

        let most = broker.settings.reply_bytes;
        if response.content_length().is_some_and(|length| length > most as u64) {
            return Err(too_large(most));
        }
        let mut body = decoded(response).await?;
        let mut scrubber = Scrubber::default();
        let mut chunk = Zeroizing::new(Vec::with_capacity(CHUNK_BYTES));
        let mut total = 0;
        loop {
            chunk.clear();
            let length =
                body.read_buf(&mut *chunk).await.map_err(|_| broken("broke off, or cannot be decompressed"))?;
            total += length;
            if total > most {
                return Err(too_large(most));
            }
            let data = scrubber.push(&needles()?, &chunk, length == 0);
            if !data.is_empty() {
                drop(sender.send(wrap(pb::Reply { data, ..Default::default() })).await);
            }
            if length == 0 {
                return Ok(());
            }
        }
    }
}

/// Returns the forms of a call's secret that are taken out of whatever its server sends.
pub fn needles(hand: Option<&InHand>) -> Result<Needles> {
    let bundle = hand.map(|hand| hand.secret.open()).transpose()?;
    Ok(Needles::new(&bundle.unwrap_or_default().values()))
}

fn headers(all: &HeaderMap, needles: &Needles) -> Vec<pb::Header> {
    let clean = |text: &[u8]| String::from_utf8_lossy(&needles.scrub(text)).into_owned();
    let kept = all.iter().filter(|(name, _)| !DROPPED_HEADERS.contains(&name.as_str()));
    kept.map(|(name, value)| pb::Header { name: clean(name.as_ref()), value: clean(value.as_bytes()) }).collect()
}

/// Returns the body, decompressed. It refuses an encoding that it cannot decompress, since that could hide a secret.
pub async fn decoded(response: Response) -> Result<Pin<Box<dyn AsyncRead + Send>>> {
    let stated = [header::CONTENT_ENCODING, header::TRANSFER_ENCODING].map(|name| response.headers().get_all(name));
    let codings = stated.iter().flatten().flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
    let mut codings = Vec::from_iter(codings.map(|coding| coding.trim_ascii().to_ascii_lowercase()));
    codings.retain(|coding| !matches!(&coding[..], b"" | b"identity" | b"chunked"));

    let chunks = stream::try_unfold(response, async |mut response| {
        let chunk = response.chunk().await.map_err(|_| io::Error::from(io::ErrorKind::UnexpectedEof))?;
        io::Result::Ok(chunk.map(|chunk| (chunk, response)))
    });
    let mut raw = Box::pin(StreamReader::new(chunks));
    // The reply to HEAD names the encoding of a body that it does not have.
    if codings.is_empty() || raw.fill_buf().await.map_err(|_| broken("broke off"))?.is_empty() {
        return Ok(raw);
    }
    match &codings.join(&b',')[..] {
        b"gzip" | b"x-gzip" => {
            let mut decoder = GzipDecoder::new(raw);
            decoder.multiple_members(true);
            Ok(Box::pin(decoder))
        }
        b"deflate" => Ok(Box::pin(ZlibDecoder::new(raw))),
        _ => Err(broken("has an encoding other than gzip or deflate")),
    }
}

pub fn broken(cause: &str) -> Error {
    Error::new(Reason::ReplyBroken, format!("the reply {cause}"))
}

fn too_large(most: usize) -> Error {
    let message = format!("the reply is over {most} bytes; ask for less, or raise service.reply_bytes");
    Error::new(Reason::ReplyTooLarge, message).with("limit", "service.reply_bytes").with("maximum", most)
}
