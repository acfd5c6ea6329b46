// What makes a call safe to repeat, and when it is repeated.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { create, type DescMessage, type MessageInitShape, type MessageShape } from "@bufbuild/protobuf";
import { durationMs } from "@bufbuild/protobuf/wkt";
import { Code, ConnectError } from "@connectrpc/connect";

import { refusalOf } from "./error.js";
import { RetryInfoSchema } from "./gen/google/rpc/error_details_pb.js";

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 1600;

/** Sets the request id on a copy, so that sending the caller's message again is a new request. */
export function withRequestId<I extends DescMessage>(schema: I, input: MessageInitShape<I>): MessageShape<I> {
  const request = create(schema, input);
  return "requestId" in request && request.requestId === "" ? { ...request, requestId: randomUUID() } : request;
}

/** Calls `send`, with the time that is left, until it is answered or the retries or the time are spent. */
export async function persist<T>(
  { retries, timeoutMs, signal }: { retries: number; timeoutMs?: number; signal?: AbortSignal },
  send: (timeoutMs?: number) => Promise<T>,
): Promise<T> {
  const deadline = timeoutMs === undefined || timeoutMs <= 0 ? Infinity : performance.now() + timeoutMs;
  for (let retry = 0; ; retry++) {
    try {
      return await send(deadline === Infinity ? undefined : Math.max(1, Math.ceil(deadline - performance.now())));
    } catch (error) {
      if (!(error instanceof ConnectError) || !isTransient(error) || retry >= retries || signal?.aborted) {
        throw error;
      }
      const pause = pauseMs(error, retry);
      if (performance.now() + pause >= deadline) {
        throw error;
      }
      await sleep(pause, undefined, { signal }).catch((aborted: unknown) => {
        throw ConnectError.from(aborted, Code.Canceled);
      });
    }
  }
}

function pauseMs(error: ConnectError, retry: number): number {
  const asked = error.findDetails(RetryInfoSchema)[0]?.retryDelay;
  const pause = Math.max(Math.min(FIRST_PAUSE_MS * 2 ** retry, LONGEST_PAUSE_MS), asked ? durationMs(asked) : 0);
  // The jitter keeps callers that were refused together from retrying together.
  return pause * (1 + Math.random() / 2);
}

function isTransient(error: ConnectError): boolean {
  switch (error.code) {
    case Code.Unavailable:
      return true;
    case Code.ResourceExhausted:
      return refusalOf(error)?.reason !== "QUOTA_EXCEEDED";
    case Code.Unknown:
    case Code.Internal:
    case Code.Canceled:
    case Code.Aborted:
      // A service always gives a reason, so these come from a connection that broke in mid-call.
      return refusalOf(error) === undefined;
    default:
      return false;
  }
}
