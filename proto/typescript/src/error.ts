// Why a call failed, in a form that a program can act on.

import { ConnectError } from "@connectrpc/connect";

import { ErrorInfoSchema } from "./gen/google/rpc/error_details_pb.js";

/** What a Custody service said when it refused a call. */
export interface Refusal {
  /** An `ErrorReason` without its prefix, such as "HEAD_MOVED". */
  reason: string;
  /** The details that the reason's documentation lists, such as `field` or `head`. */
  metadata: Record<string, string>;
}

/** Returns `undefined` for an error that no Custody service sent, such as a failure to reach one. */
export function refusalOf(error: unknown): Refusal | undefined {
  const details = error instanceof ConnectError ? error.findDetails(ErrorInfoSchema) : [];
  const info = details.find(({ domain }) => domain === "custody");
  return info && { reason: info.reason, metadata: info.metadata };
}
