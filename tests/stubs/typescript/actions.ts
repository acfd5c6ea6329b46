// What several tests do to the fleet.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { type Caller, Client, configFromEnv } from "@custody/client";
import { ConversationService } from "@custody/client/journal/v1/conversations_pb";
import { EntryService } from "@custody/client/journal/v1/entries_pb";
import { MessageRole } from "@custody/client/journal/v1/entry_pb";

export const client = new Client(configFromEnv());

export const newMember = () => client.member("local", randomUUID());

export async function newChat(owner: Caller) {
  const { conversation } = await owner.stub(ConversationService).createConversation({});
  return conversation?.id ?? "";
}

export function say(caller: Caller, conversationId: string, text: string, fields = {}) {
  const content = { case: "message" as const, value: { role: MessageRole.USER, text } };
  return caller.stub(EntryService).appendEntries({ conversationId, entries: [{ content }], ...fields });
}

export async function texts(caller: Caller, conversationId: string) {
  const { entries } = await caller.stub(EntryService).listEntries({ conversationId });
  return entries.flatMap(({ content }) => (content.case === "message" ? [content.value.text] : []));
}

/** Gives the first list that is not empty. The test's own timeout bounds the wait. */
export async function eventually<T>(list: () => Promise<T[]>) {
  for (;;) {
    const found = await list();
    if (found.length > 0) {
      return found;
    }
    await sleep(50);
  }
}
