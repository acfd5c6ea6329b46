//! Why a call failed, in a form that a program can act on.

use std::{error::Error as StdError, fmt, time::Duration};

use custody_proto::ERROR_DOMAIN;
use tonic::{Code, Status};
use tonic_types::{ErrorInfo, StatusExt};

use crate::ErrorReason;

/// The outcome of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A service's refusal, a failure to reach it, or a configuration that cannot be used.
#[derive(Clone, Debug)]
pub struct Error {
    status: Status,
    info: Option<Box<ErrorInfo>>,
}

impl Error {
    /// The gRPC code. A configuration that cannot be used has `InvalidArgument`.
    pub fn code(&self) -> Code {
        self.status.code()
    }

    /// The stable reason. `None` if no Custody service gave one, or if it is newer than this crate.
    pub fn reason(&self) -> Option<ErrorReason> {
        ErrorReason::from_wire_name(&self.info.as_ref()?.reason)
    }

    /// A detail that the reason's documentation lists, such as `field` or `head`.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.info.as_ref()?.metadata.get(key).map(String::as_str)
    }

    /// How long the service asked the caller to wait before trying again.
    pub fn retry_delay(&self) -> Option<Duration> {
        self.status.get_details_retry_info()?.retry_delay
    }

    /// The status as it was received.
    pub fn status(&self) -> &Status {
        &self.status
    }

    pub(crate) fn unusable(message: String) -> Self {
        Status::invalid_argument(message).into()
    }

    /// Whether the same request could succeed shortly.
    pub(crate) fn is_transient(&self) -> bool {
        match self.code() {
            Code::Unavailable => true,
            Code::ResourceExhausted => self.reason() != Some(ErrorReason::QuotaExceeded),
            // A connection that breaks in mid-call gets one of these from tonic, with the breakage as its source.
            Code::Unknown | Code::Internal | Code::Cancelled => self.status.source().is_some(),
            _ => false,
        }
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let info = status.get_details_error_info().filter(|info| info.domain == ERROR_DOMAIN).map(Box::new);
        Self { status, info }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.status.source(), self.status.message()) {
            (Some(source), _) => write!(formatter, "no answer from the service: {}", root_cause(source)),
            (None, "") => formatter.write_str(self.code().description()),
            (None, message) => formatter.write_str(message),
        }
    }
}

impl StdError for Error {}

/// The outer layers of a transport's error say only "transport error".
fn root_cause<'a>(error: &'a (dyn StdError + 'static)) -> &'a (dyn StdError + 'static) {
    error.source().map_or(error, root_cause)
}

#[cfg(test)]
mod tests {
    use tonic_types::ErrorDetails;

    use super::*;

    fn refusal(domain: &str) -> Error {
        let mut details = ErrorDetails::with_error_info("HEAD_MOVED", domain, [("head".to_owned(), "7".to_owned())]);
        details.set_retry_info(Some(Duration::from_millis(250)));
        Status::with_error_details(Code::Aborted, "catch up", details).into()
    }

    #[test]
    fn a_refusal_gives_its_reason_metadata_and_delay() {
        let error = refusal(ERROR_DOMAIN);
        assert_eq!((error.code(), error.reason()), (Code::Aborted, Some(ErrorReason::HeadMoved)));
        assert_eq!((error.metadata("head"), error.metadata("field")), (Some("7"), None));
        assert_eq!(error.retry_delay(), Some(Duration::from_millis(250)));
        assert_eq!(error.to_string(), "catch up");
    }

    #[test]
    fn the_reason_of_a_proxy_is_not_taken_for_ours() {
        let error = refusal("proxy.example");
        assert_eq!((error.reason(), error.metadata("head")), (None, None));
    }

    #[test]
    fn a_broken_connection_is_transient_and_a_fault_is_not() {
        let broken = Error::from(Status::from_error(Box::new(std::io::Error::other("connection reset"))));
        assert!(broken.is_transient());
        assert_eq!(broken.to_string(), "no answer from the service: connection reset");
        assert!(!Error::from(Status::internal("a fault")).is_transient());
    }
}
