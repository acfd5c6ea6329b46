"""What a model is told about a call."""

from dataclasses import dataclass

from custody import CustodyError
from custody.credential_broker.v1 import calls_pb2
from custody.journal.v1.resource_pb2 import EFFECT_WRITE

MAY_HAVE_HAPPENED = "The write may or may not have happened. Do not send it again; ask the user to check."
CONNECT = "The user must connect their account, or give it more access, before this tool can be used. Tell them so."

_CORRECT = "Nothing was sent. Correct the arguments and call again."
_NOT_AVAILABLE = "This tool cannot be used now. Tell the user."
# Any other refusal, such as a lost claim, is the application's to handle.
_ADVICE = {
    "ARGUMENTS_INVALID": _CORRECT,
    "ARGUMENTS_HOLD_CREDENTIAL": _CORRECT,
    "ARGUMENTS_HOLD_MARKER": _CORRECT,
    "LIMIT_EXCEEDED": _CORRECT,
    "OUTCOME_UNKNOWN": "This write, or an earlier one, may or may not have happened. Do not send it again; "
    "ask the user to check.",
    "CALL_TOKEN_INVALID": "Another attempt at this same call has taken it over. Do not send it again.",
    "CREDENTIAL_REPLACED": "Nothing was sent. You can call again.",
    "DESTINATION_UNREACHABLE": "Nothing was sent. You can call again later.",
    "REPLY_BROKEN": "The reply is incomplete.",
    "REPLY_TOO_LARGE": "The reply is incomplete.",
    "APPLICATION_NEEDED": _NOT_AVAILABLE,
    "CREDENTIAL_NEEDED": _NOT_AVAILABLE,
    "CREDENTIAL_NOT_BOUND": _NOT_AVAILABLE,
    "CREDENTIAL_NOT_FOUND": _NOT_AVAILABLE,
    "EGRESS_REFUSED": _NOT_AVAILABLE,
    "ISSUER_UNUSABLE": _NOT_AVAILABLE,
    "NOT_GRANTED": _NOT_AVAILABLE,
    "OPERATION_CHANGED": _NOT_AVAILABLE,
    "OPERATION_NOT_FOUND": _NOT_AVAILABLE,
    "OPERATION_WITHHELD": _NOT_AVAILABLE,
    "PROFILE_FORBIDS": _NOT_AVAILABLE,
    "REVISION_NOT_GRANTED": _NOT_AVAILABLE,
    "SERVER_REQUEST_REFUSED": _NOT_AVAILABLE,
    "SOURCE_UNREADABLE": _NOT_AVAILABLE,
}


@dataclass(frozen=True)
class Result:
    text: str
    is_error: bool = False


def failure(text: str) -> Result:
    """The text says that it is an error, since not every provider has a flag for that."""
    return Result(f"Error: {text}", is_error=True)


def refused(error: CustodyError) -> Result:
    """Raises the error if a model can do nothing about it."""
    if error.reason not in _ADVICE:
        raise error
    return failure(f"{error}\n{_ADVICE[error.reason]}")


def repeated(receipt: calls_pb2.Receipt) -> Result:
    """For a call that had been sent before. The broker keeps no reply."""
    if receipt.effect != EFFECT_WRITE:
        return failure("The reply was lost. You can call again.")
    sent = f"This call was already sent (receipt {receipt.id}), and was not sent again."
    match receipt.status:
        case calls_pb2.CALL_STATUS_SUCCEEDED | calls_pb2.CALL_STATUS_SETTLED_DONE:
            return Result(f"{sent} It succeeded. Its reply was not kept.")
        case calls_pb2.CALL_STATUS_FAILED | calls_pb2.CALL_STATUS_SETTLED_NOT_DONE:
            return failure(f"{sent} It failed. Its reply was not kept.")
        case _:
            return failure(f"{sent} {MAY_HAVE_HAPPENED}")
