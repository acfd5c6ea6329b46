// An MCP server's `CallToolResult` as text. The server is not trusted to follow the specification.

import { isDeepStrictEqual } from "node:util";

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Returns `undefined` if the body is not a result. */
export function readResult(body: string): { text: string; isError: boolean } | undefined {
  const result = parsed(body);
  if (!isObject(result)) {
    return undefined;
  }
  const texts = Array.isArray(result.content) ? result.content.filter(isObject).map(textOf) : [];
  const structured = result.structuredContent ?? undefined;
  if (structured !== undefined && !isRepeated(structured, texts)) {
    texts.push(JSON.stringify(structured));
  }
  return { text: texts.join("\n"), isError: result.isError === true };
}

function textOf(block: Record<string, unknown>): string {
  const inner = isObject(block.resource) ? block.resource : block;
  if (typeof inner.text === "string") {
    return inner.text;
  }
  const labels = [block.type, inner.name, inner.uri, inner.mimeType];
  return `[Not shown: ${labels.filter((label) => typeof label === "string").join(", ")}]`;
}

/** Most servers give the same value both ways. The official Python SDK wraps one that is not an object in `result`. */
function isRepeated(structured: unknown, texts: string[]): boolean {
  const values = texts.map(parsed);
  const forms = texts.length > 0 ? [...texts, ...values, texts, values] : [];
  return forms.some((form) => isDeepStrictEqual(structured, form) || isDeepStrictEqual(structured, { result: form }));
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
