// The broker's approved operations as tools of the AI SDK.

import { jsonSchema, type JSONSchema7, type Tool as SdkTool } from "ai";

import type { Caller } from "../../caller.js";
import { type Tool, ToolService } from "../../gen/custody/credential_broker/v1/sources_pb.js";
import { call } from "./call.js";
import type { ToolOptions } from "./options.js";
import type { ToolResult } from "./result.js";

const PAGE_SIZE = 100;

/** A `ToolSet` whose outputs are typed. */
export type BrokerTools = Record<string, SdkTool<unknown, ToolResult>>;

/** Returns the approved operations that a member or a claim may use now, for `generateText` or `streamText`. */
export async function brokerTools(caller: Caller, options: ToolOptions = {}): Promise<BrokerTools> {
  const tools = await list(caller, options);
  return Object.fromEntries(tools.map((tool) => [tool.name, sdkTool(caller, tool, options)]));
}

function sdkTool(caller: Caller, tool: Tool, options: ToolOptions): BrokerTools[string] {
  return {
    description: tool.description,
    // The broker validates the arguments.
    inputSchema: jsonSchema(JSON.parse(tool.inputSchema) as JSONSchema7),
    strict: false,
    execute: (input, { toolCallId, abortSignal }) => call(caller, tool, options, { input, toolCallId, abortSignal }),
    toModelOutput: ({ output }) => ({ type: output.isError ? "error-text" : "text", value: output.text }),
  };
}

async function list(caller: Caller, options: ToolOptions): Promise<Tool[]> {
  const { query, sourceId, conversationId, limit = Infinity, maxCharacters = 1, onUnreadable = warn } = options;
  if (!(limit >= 1 && maxCharacters >= 1)) {
    throw new RangeError("limit and maxCharacters must be at least 1");
  }
  const request = { query, sourceId, conversationId, pageSize: Math.min(limit, PAGE_SIZE), pageToken: "" };
  const tools: Tool[] = [];
  const unreadable: string[] = [];
  do {
    const page = await caller.stub(ToolService).listTools(request);
    tools.push(...page.tools);
    unreadable.push(...page.unreadableSourceIds);
    request.pageToken = page.nextPageToken;
  } while (request.pageToken !== "" && tools.length < limit);
  if (unreadable.length > 0) {
    onUnreadable([...new Set(unreadable)].sort());
  }
  return tools.slice(0, limit);
}

function warn(sourceIds: string[]): void {
  const message = `the tools of these sources are left out, because they cannot be read now: ${sourceIds.join(", ")}`;
  process.emitWarning(message, "SourceUnreadable");
}
