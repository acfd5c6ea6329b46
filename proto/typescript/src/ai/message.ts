// A UIMessage as plain JSON, so that fields and kinds of part from a later SDK are carried along too.

import { createHash } from "node:crypto";

export type Fields = Record<string, unknown>;

export interface Message extends Fields {
  id: string;
  role: string;
  parts: Fields[];
}

/** Something in a saved list that was not stored. */
export interface Dropped {
  messageId: string;
  /** "reasoning" is one step's reasoning, with its signatures. */
  what: "message" | "file" | "reasoning";
  cause: "withdrawn" | "not-author" | "not-allowed" | "needs-redaction" | "tenant-refuses" | "too-large";
}

export function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The objects in `value`, if it is a list. */
export function listOf(value: unknown): Fields[] {
  return Array.isArray(value) ? value.filter(isFields) : [];
}

export function without(fields: Fields, ...names: string[]): Fields {
  return Object.fromEntries(Object.entries(fields).filter(([name]) => !names.includes(name)));
}

/** JSON with sorted keys, since the SDK's validation reorders them. */
export function canonical(value: unknown): string {
  return JSON.stringify(value, (_, inner: unknown) =>
    isFields(inner) ? Object.fromEntries(Object.entries(inner).sort(([a], [b]) => (a < b ? -1 : 1))) : inner,
  );
}

/** Spells a digest in the letters `a` to `p`. A tenant's redaction pattern could match its hexadecimal digits. */
export function letters(digest: Uint8Array): string {
  return Array.from(digest, (byte) => String.fromCharCode(97 + (byte >> 4), 97 + (byte & 15))).join("");
}

/** The result is in `letters`, so it can be stored as text. */
export function sha256(data: string | Uint8Array): string {
  return letters(createHash("sha256").update(data).digest());
}

/** Copies a list. An id that comes twice replaces the earlier message and those after it, as an edit does. */
export function copyOf(messages: readonly object[]): Message[] {
  const list = new Map<string, Message>();
  for (const message of JSON.parse(JSON.stringify(messages)) as Message[]) {
    if (!message.id) {
      throw new TypeError("a message has no id; give `generateMessageId` to `toUIMessageStream`");
    }
    if (list.has(message.id)) {
      const ids = [...list.keys()];
      ids.slice(ids.indexOf(message.id)).forEach((id) => list.delete(id));
    }
    list.set(message.id, message);
  }
  return [...list.values()];
}
