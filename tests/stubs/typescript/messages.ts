// What the tests of `@custody/client/ai` share.

import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";

import type { Caller } from "@custody/client";
import { ChatStore } from "@custody/client/ai";
import { ConversationService, ParticipantRole } from "@custody/client/journal/v1/conversations_pb";
import { EntryService } from "@custody/client/journal/v1/entries_pb";
import { convertToModelMessages, simulateReadableStream, type UIMessage, validateUIMessages } from "ai";
import { MockLanguageModelV4 } from "ai/test";

import { client } from "./actions.ts";

export const KEY = `sk-ant-api03-${"Zx9Qw7Er5Ty3Ui1Op".repeat(5)}AA`;

export const message = (id: string, role: string, ...parts: object[]) => ({ id, role, parts }) as UIMessage;
export const question = (id: string, text = id) => message(id, "user", { type: "text", text });
export const answer = (id: string, text = id) => message(id, "assistant", { type: "text", text });

export function person(tenant = "local") {
  const subject = randomUUID();
  const caller = client.member(tenant, subject);
  return { subject, caller, chats: new ChatStore(caller) };
}

/** A conversation of Kim's that Lee takes part in. */
export async function room(role = ParticipantRole.CONTRIBUTOR) {
  const [kim, lee] = [person(), person()];
  const conversations = kim.caller.stub(ConversationService);
  const id = (await conversations.createConversation({})).conversation?.id ?? "";
  await conversations.shareConversation({ conversationId: id, subject: lee.subject, role });
  return { id, kim, lee };
}

/** Loads a chat, and checks that the SDK accepts it. */
export async function load({ chats }: { chats: ChatStore }, id: string) {
  const messages = await chats.load(id);
  await convertToModelMessages(await validateUIMessages({ messages }));
  return messages;
}

export async function entries(caller: Caller, conversationId: string) {
  return (await caller.stub(EntryService).listEntries({ conversationId })).entries;
}

/** Everything that the caller can read of the entries, as text. */
export async function dump(caller: Caller, conversationId: string) {
  return JSON.stringify(await entries(caller, conversationId), (_, value) => (typeof value === "bigint" ? "" : value));
}

export function retract(caller: Caller, conversationId: string, ...sequences: bigint[]) {
  const entries = sequences.map((sequence) => ({ content: { case: "retraction" as const, value: { sequence } } }));
  return caller.stub(EntryService).appendEntries({ conversationId, entries });
}

export function custody(...words: string[]) {
  return execFileSync("custody", words, { encoding: "utf8", stdio: ["ignore", "pipe", "pipe"] }).trim();
}

export function finish(unified = "stop") {
  return { type: "finish", finishReason: { unified }, usage: { inputTokens: {}, outputTokens: {} } };
}

export function says(...deltas: string[]) {
  const pieces = deltas.map((delta) => ({ type: "text-delta", id: "t", delta }));
  return [{ type: "text-start", id: "t" }, ...pieces, { type: "text-end", id: "t" }];
}

/** A model that gives one list of chunks for each call. */
export function scripted(...calls: object[][]) {
  const doStream = calls.map((chunks) => ({ stream: simulateReadableStream({ chunks: chunks as never[] }) }));
  return new MockLanguageModelV4({ doStream });
}
