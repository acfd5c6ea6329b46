// What a model is told about a call.

import { ConnectError } from "@connectrpc/connect";

import { refusalOf } from "../../error.js";
import { CallStatus, type Receipt } from "../../gen/custody/credential_broker/v1/calls_pb.js";
import { Effect } from "../../gen/custody/journal/v1/resource_pb.js";
import type { ConnectionNeeded } from "./options.js";

/** A tool's output. The model gets only the text, marked as an error if it is one. */
export interface ToolResult {
  text: string;
  isError: boolean;
  /** Set if the member must connect an account, so that a page can offer that. */
  connectionNeeded?: ConnectionNeeded;
}

export const MAY_HAVE_HAPPENED = "The write may or may not have happened. Do not send it again; ask the user to check.";
export const CONNECT =
  "The user must connect their account, or give it more access, before this tool can be used. Tell them so.";

const CORRECT = "Nothing was sent. Correct the arguments and call again.";
const NOT_AVAILABLE = "This tool cannot be used now. Tell the user.";
// Any other refusal, such as a lost claim, is the application's to handle.
const ADVICE: Partial<Record<string, string>> = {
  ARGUMENTS_INVALID: CORRECT,
  ARGUMENTS_HOLD_CREDENTIAL: CORRECT,
  ARGUMENTS_HOLD_MARKER: CORRECT,
  LIMIT_EXCEEDED: CORRECT,
  OUTCOME_UNKNOWN:
    "This write, or an earlier one, may or may not have happened. Do not send it again; ask the user to check.",
  CALL_TOKEN_INVALID: "Another attempt at this same call has taken it over. Do not send it again.",
  CREDENTIAL_REPLACED: "Nothing was sent. You can call again.",
  DESTINATION_UNREACHABLE: "Nothing was sent. You can call again later.",
  REPLY_BROKEN: "The reply is incomplete.",
  REPLY_TOO_LARGE: "The reply is incomplete.",
  APPLICATION_NEEDED: NOT_AVAILABLE,
  CREDENTIAL_NEEDED: NOT_AVAILABLE,
  CREDENTIAL_NOT_BOUND: NOT_AVAILABLE,
  CREDENTIAL_NOT_FOUND: NOT_AVAILABLE,
  EGRESS_REFUSED: NOT_AVAILABLE,
  ISSUER_UNUSABLE: NOT_AVAILABLE,
  NOT_GRANTED: NOT_AVAILABLE,
  OPERATION_CHANGED: NOT_AVAILABLE,
  OPERATION_NOT_FOUND: NOT_AVAILABLE,
  OPERATION_WITHHELD: NOT_AVAILABLE,
  PROFILE_FORBIDS: NOT_AVAILABLE,
  REVISION_NOT_GRANTED: NOT_AVAILABLE,
  SERVER_REQUEST_REFUSED: NOT_AVAILABLE,
  SOURCE_UNREADABLE: NOT_AVAILABLE,
};

export const success = (text: string): ToolResult => ({ text, isError: false });

/** The text says that it is an error, since not every provider has a flag for that. */
export const failure = (text: string): ToolResult => ({ text: `Error: ${text}`, isError: true });

export function describe(error: unknown): string {
  const { rawMessage, message } = ConnectError.from(error);
  const reason = refusalOf(error)?.reason;
  return reason === undefined ? message : `${reason}: ${rawMessage}`;
}

/** Throws the error if a model can do nothing about it. */
export function refused(error: unknown): ToolResult {
  const advice = ADVICE[refusalOf(error)?.reason ?? ""];
  if (advice === undefined) {
    throw error;
  }
  return failure(`${describe(error)}\n${advice}`);
}

/** For a call that had been sent before. The broker keeps no reply. */
export function repeated(receipt: Receipt | undefined): ToolResult {
  if (receipt?.effect !== Effect.WRITE) {
    return failure("The reply was lost. You can call again.");
  }
  const sent = `This call was already sent (receipt ${receipt.id}), and was not sent again.`;
  switch (receipt.status) {
    case CallStatus.SUCCEEDED:
    case CallStatus.SETTLED_DONE:
      return success(`${sent} It succeeded. Its reply was not kept.`);
    case CallStatus.FAILED:
    case CallStatus.SETTLED_NOT_DONE:
      return failure(`${sent} It failed. Its reply was not kept.`);
    default:
      return failure(`${sent} ${MAY_HAVE_HAPPENED}`);
  }
}
