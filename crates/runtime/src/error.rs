//! The one error type of every handler, and its form on the wire.

use std::{collections::HashMap, fmt, panic::Location, time::Duration};

use custody_proto::ERROR_DOMAIN;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::{Reason, store::is_disk_full};

pub type Result<T, E = Error> = std::result::Result<T, E>;
pub type Reply<T> = Result<tonic::Response<T>, Status>;

/// The metadata key that `Error::refused` sets, to say that a store or a peer is up but rejected the work. It is in the
/// metadata so that it also reaches a calling service.
const REFUSED: &str = "refused";
const FENCED: &str = "fenced";

/// An error for the caller: either the request was refused, or something failed. The message names the cause and the
/// remedy, and never quotes a request.
#[derive(Clone, Debug)]
pub struct Error {
    reason: Reason,
    message: String,
    metadata: Vec<(String, String)>,
    retry_delay: Option<Duration>,
}

impl Error {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), metadata: Vec::new(), retry_delay: None }
    }

    /// Returns the error for an invalid field. `problem` completes a sentence that starts with the field's name.
    pub fn invalid(field: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self::new(Reason::FieldInvalid, format!("{field} {problem}")).with("field", field)
    }

    /// Returns the error for a fault in the service itself. Only `what` and the source location are logged.
    #[track_caller]
    pub fn internal(what: &str) -> Self {
        tracing::error!(what, at = %Location::caller(), "fault");
        Self::new(Reason::Internal, "the service met a fault of its own; its log says where")
    }

    pub fn deadline_exceeded() -> Self {
        Self::new(Reason::DeadlineExceeded, "the deadline passed; send the same request again, or allow more time")
    }

    pub(crate) fn malformed() -> Self {
        let cause = "the request is not one uncompressed message of this RPC's type, with valid UTF-8 in its strings";
        Self::new(Reason::RequestMalformed, cause)
    }

    /// Converts the status from a failed read of a caller's stream into an error.
    pub fn of_stream(status: &Status) -> Self {
        Self::decode(status).unwrap_or_else(Self::malformed)
    }

    pub fn room_outside_project() -> Self {
        let remedy = "the answer would reach someone who is not in the project, or whose memories these are not; add \
                      them to the project, or use another conversation";
        Self::new(Reason::RoomOutsideProject, remedy)
    }

    pub fn shutting_down() -> Self {
        Self::new(Reason::ShuttingDown, "this replica is stopping; call again")
    }

    pub fn overloaded(setting: &str) -> Self {
        Self::new(Reason::Overloaded, format!("this replica is at {setting}; call again shortly"))
            .retry_after(Duration::from_millis(100))
    }

    pub fn with(mut self, key: &str, value: impl fmt::Display) -> Self {
        self.metadata.push((key.to_owned(), value.to_string()));
        self
    }

    /// Appends a clause to the message.
    pub fn adding(self, clause: &str) -> Self {
        Self { message: format!("{}; {clause}", self.message), ..self }
    }

    pub fn retry_after(self, delay: Duration) -> Self {
        Self { retry_delay: Some(delay), ..self }
    }

    pub fn retry_delay(&self) -> Option<Duration> {
        self.retry_delay
    }

    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// Marks the error as a refusal, if `is_refusal`: the store or the peer is up and rejected this particular work, so
    /// waiting will not help. A refusal never counts as an outage.
    pub fn refused(self, is_refusal: bool) -> Self {
        if is_refusal { self.with(REFUSED, true) } else { self }
    }

    pub(crate) fn is_refusal(&self) -> bool {
        self.metadata.iter().any(|(key, _)| key == REFUSED)
    }

    /// Returns the error for a fenced tenant: one that is being restored or moved, while other tenants are served.
    pub fn fenced() -> Self {
        let error = Self::new(Reason::Restoring, "this tenant is being restored or moved; call again shortly");
        error.with(FENCED, true).retry_after(Duration::from_secs(1))
    }

    pub fn is_fenced(&self) -> bool {
        self.metadata.iter().any(|(key, _)| key == FENCED)
    }

    /// Returns whether the cause is an unavailable or overloaded store or service, rather than the work itself.
    pub fn is_outage(&self) -> bool {
        use Reason::*;
        !self.is_refusal()
            && matches!(self.reason, StoreUnavailable | PeerUnavailable | ShuttingDown | Restoring | Overloaded)
    }

    /// The error that a Custody service put in `status`, if one did.
    pub fn decode(status: &Status) -> Option<Self> {
        let info = status.get_details_error_info().filter(|info| info.domain == ERROR_DOMAIN)?;
        Some(Self {
            reason: Reason::from_wire_name(&info.reason)?,
            message: status.message().to_owned(),
            metadata: info.metadata.into_iter().collect(),
            retry_delay: status.get_details_retry_info().and_then(|info| info.retry_delay),
        })
    }
}

pub(crate) fn code(reason: Reason) -> Code {
    use Reason::*;
    match reason {
        WorkloadUnknown | ClaimInvalid => Code::Unauthenticated,
        RoleNotAdmitted
        | TenantNotAllowed
        | MemberSuspended
        | AdministratorRequired
        | ParticipantRoleTooLow
        | NotTheAuthor
        | NotGranted
        | RevisionNotGranted
        | ProfileForbids
        | OperationWithheld
        | CredentialNotBound
        | CallTokenInvalid
        | IssuerMismatch
        | UsageViewerRequired
        | NotTheOwner
        | NotMountable
        | SecondAdministratorRequired
        | DeletionForbidden
        | EgressRefused => Code::PermissionDenied,
        CallerNotNamed
        | FieldInvalid
        | LimitExceeded
        | RequestMalformed
        | RequestIdReused
        | PageTokenInvalid
        | ArchiveInvalid
        | ArgumentsInvalid
        | ArgumentsHoldCredential
        | ArgumentsHoldMarker => Code::InvalidArgument,
        MethodUnknown => Code::Unimplemented,
        DeadlineExceeded | StreamStalled => Code::DeadlineExceeded,
        Overloaded | RateLimited | QuotaExceeded => Code::ResourceExhausted,
        StoreUnavailable | PeerUnavailable | ShuttingDown | Restoring => Code::Unavailable,
        TenantNotFound | MemberNotFound | ConversationNotFound | SnapshotNotFound | PathNotFound | RunNotFound
        | TaskNotFound | NotificationNotFound | SourceNotFound | OperationNotFound | CredentialNotFound
        | ApplicationNotFound | BindingNotFound | ReceiptNotFound | ItemNotFound | LinkNotFound | ProjectNotFound
        | MemoryNotFound | OrderNotFound | HoldNotFound | EventNotFound | ProjectEventNotFound | BeliefNotFound => {
            Code::NotFound
        }
        TenantExists | ExternalIdTaken => Code::AlreadyExists,
        LastAdministrator
        | OwnerIsFixed
        | ForkIsBound
        | EarlierEntryMissing
        | ChunkMissing
        | NotAFile
        | RunEnded
        | TaskEnded
        | SourceUnreadable
        | OperationChanged
        | CredentialNeeded
        | ConnectionNeeded
        | ApplicationNeeded
        | ConsentInvalid
        | IssuerUnusable
        | ServerRequestRefused
        | VaultRequired
        | ReservationOver
        | OutcomeUnknown
        | OutcomeKnown
        | ReplyTooLarge
        | ReferenceMissing
        | RerankerRequired
        | OrderNotPlanned
        | OnHold
        | RoomOutsideProject
        | IndexFailed
        | NotPassable
        | SourceWithdrawn
        | RoomLacksAccess
        | TenantMoved
        | ConversationHasProject => Code::FailedPrecondition,
        HeadMoved
        | VersionStale
        | ParentStale
        | SaveExpired
        | RunActive
        | ClaimLost
        | CredentialReplaced
        | DestinationUnreachable
        | ProviderFailed
        | ReplyBroken => Code::Aborted,
        SnapshotDamaged | ItemDamaged => Code::DataLoss,
        Internal | Unspecified => Code::Internal,
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let metadata: HashMap<_, _> = error.metadata.into_iter().collect();
        let mut details = ErrorDetails::with_error_info(error.reason.wire_name(), ERROR_DOMAIN, metadata);
        if error.retry_delay.is_some() {
            details.set_retry_info(error.retry_delay);
        }
        Status::with_error_details(code(error.reason), error.message, details)
    }
}

/// The database's own message can quote content, so only its SQLSTATE goes any further.
impl From<sqlx::Error> for Error {
    #[track_caller]
    fn from(error: sqlx::Error) -> Self {
        let cause = match &error {
            sqlx::Error::Database(error) => format!("SQLSTATE {}", error.code().unwrap_or_default()),
            sqlx::Error::Io(error) => error.kind().to_string(),
            sqlx::Error::Tls(_) => "TLS".to_owned(),
            sqlx::Error::Protocol(_) => "protocol".to_owned(),
            sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed => "no connection".to_owned(),
            _ => return Self::internal("a query's result was not as expected"),
        };
        match cause.strip_prefix("SQLSTATE ") {
            Some("57014") => Self::deadline_exceeded(),
            // From `admit` in migrations/shared/0007_admission.sql.
            Some("CU001") => Self::fenced(),
            // From `record_requests` in migrations/shared/0010_requests.sql.
            Some("CU002") => Self::new(
                Reason::RequestIdReused,
                "this request_id came at the same time with other content; give each new request a new id",
            ),
            Some(state) if !passes(state) => Self::internal(&cause),
            _ => {
                tracing::warn!(cause, at = %Location::caller(), "the database is unavailable");
                let state =
                    if is_disk_full(&error) { "the database's disk is full" } else { "the database is unavailable" };
                Self::new(Reason::StoreUnavailable, format!("{state}; send the same request again"))
            }
        }
    }
}

/// Returns whether the SQLSTATE is of a transient class: connection, transaction state (as on a standby), login,
/// deadlock, resources, shutdown or I/O.
fn passes(sqlstate: &str) -> bool {
    ["08", "25", "28", "40", "53", "57", "58"].iter().any(|class| sqlstate.starts_with(class))
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reason_has_the_code_that_its_proto_comment_gives() {
        let proto = include_str!("../../../proto/custody/common/v1/errors.proto");
        let mut documented = None;
        let mut checked = 0;
        for line in proto.lines().map(str::trim) {
            if let Some(name) = line.strip_prefix("ERROR_REASON_").and_then(|rest| rest.split(' ').next()) {
                if let Some(documented) = documented.take() {
                    let actual = format!("{:?}", code(Reason::from_wire_name(name).unwrap()));
                    assert_eq!(actual.to_uppercase(), documented, "{name}");
                    checked += 1;
                }
            } else if let Some((word, _)) = line.trim_start_matches("// ").split_once(':')
                && word.chars().all(|letter| letter.is_ascii_uppercase() || letter == '_')
            {
                documented = Some(word.replace('_', ""));
            }
        }
        assert_eq!(checked, (1..100_000).filter(|&number| Reason::try_from(number).is_ok()).count());
    }
}
