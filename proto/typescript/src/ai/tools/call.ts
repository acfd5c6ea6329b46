// Calls one operation. A write is sent at most once for each of a model's calls.

import { createHash } from "node:crypto";

import type { Caller } from "../../caller.js";
import { refusalOf } from "../../error.js";
import { CallService } from "../../gen/custody/credential_broker/v1/calls_pb.js";
import type { Tool } from "../../gen/custody/credential_broker/v1/sources_pb.js";
import { Effect } from "../../gen/custody/journal/v1/resource_pb.js";
import { isObject } from "./mcp.js";
import type { ConnectionNeeded, ToolOptions } from "./options.js";
import { Reply } from "./reply.js";
import { CONNECT, describe, failure, MAY_HAVE_HAPPENED, refused, repeated, type ToolResult } from "./result.js";

const MAX_CHARACTERS = 20_000;

export interface ToolCall {
  input: unknown;
  toolCallId: string;
  abortSignal?: AbortSignal;
}

export async function call(caller: Caller, tool: Tool, options: ToolOptions, made: ToolCall): Promise<ToolResult> {
  const calls = caller.stub(CallService);
  const reply = new Reply(!tool.operation?.method, options.maxCharacters ?? MAX_CHARACTERS);
  const isWrite = tool.operation?.effect === Effect.WRITE;
  const finished = new AbortController();
  const signal = made.abortSignal ? AbortSignal.any([made.abortSignal, finished.signal]) : finished.signal;
  let isInvoked = false;
  try {
    const { token, receipt } = await calls.reserveCall(
      {
        requestId: isWrite && made.toolCallId ? requestId(tool, options, made) : "",
        operationId: tool.operation?.id,
        conversationId: options.conversationId,
        credential: options.credentialId ? { case: "credentialId", value: options.credentialId } : undefined,
      },
      { signal },
    );
    if (token === undefined) {
      return repeated(receipt);
    }
    isInvoked = true;
    for await (const response of calls.invokeCall({ token, arguments: JSON.stringify(made.input) }, { signal })) {
      reply.add(response);
      if (reply.isFull) {
        break;
      }
    }
    return reply.result();
  } catch (error) {
    signal.throwIfAborted();
    const connectionNeeded = needOf(error, tool);
    if (connectionNeeded) {
      return { ...failure((await options.onConnectionNeeded?.(connectionNeeded)) ?? CONNECT), connectionNeeded };
    }
    if (reply.hasBegun) {
      return reply.broken(error);
    }
    // The SDK shows a thrown error to the model and goes on, and the model would then try again under a new id.
    if (isWrite && isInvoked && refusalOf(error) === undefined) {
      return failure(`${describe(error)}\n${MAY_HAVE_HAPPENED}`);
    }
    return refused(error);
  } finally {
    finished.abort();
  }
}

/** Some providers number their calls from zero in every answer, so the call's id is not enough. */
function requestId({ operation }: Tool, options: ToolOptions, { toolCallId, input }: ToolCall): string {
  const parts = [toolCallId, operation?.id, options.conversationId ?? "", options.credentialId ?? "", input];
  // A chat that resumes may have stored the arguments in another order.
  const sorted = (_: string, value: unknown) =>
    isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  return createHash("sha256").update(JSON.stringify(parts, sorted)).digest("hex");
}

function needOf(error: unknown, tool: Tool): ConnectionNeeded | undefined {
  const { reason = "", metadata = {} } = refusalOf(error) ?? {};
  const { source_id: sourceId, credential_id: credentialId = "", scopes = "" } = metadata;
  if (!["CONNECTION_NEEDED", "CREDENTIAL_NEEDED"].includes(reason) || sourceId === undefined) {
    return undefined;
  }
  return { sourceId, credentialId, scopes: scopes.split(" ").filter(Boolean), toolName: tool.name };
}
