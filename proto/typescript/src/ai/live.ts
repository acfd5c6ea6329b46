// Shows an answer to a conversation's watchers while it is being written.

import type { Caller } from "../caller.js";
import { EntryService } from "../gen/custody/journal/v1/entries_pb.js";
import { findChat } from "./chat.js";

/** What is needed of a `streamText` result. Each read of `stream` gives a copy of its own. */
export interface Answer {
  readonly stream: ReadableStream<{ type: string; text?: string }>;
}

export async function broadcast(caller: Caller, chatId: string, externalId: string, answer: Answer): Promise<boolean> {
  let reader: Reader | undefined;
  try {
    reader = answer.stream.getReader();
    const conversationId = await findChat(caller, chatId);
    if (conversationId === undefined) {
      return false;
    }
    await caller.stub(EntryService).streamAnswer(requests({ conversationId, externalId }, reader));
    return true;
  } catch {
    return false;
  } finally {
    // Cancelling one copy settles only when the others end, so it is not awaited.
    reader?.cancel().catch(() => undefined);
  }
}

type Reader = ReadableStreamDefaultReader<{ type: string; text?: string }>;

/** Puts a line break between text parts, as the finished entry's text has. */
async function* requests(first: { conversationId: string; externalId: string }, reader: Reader) {
  yield first;
  let hasText = false;
  for (let next = await reader.read(); !next.done; next = await reader.read()) {
    const { type, text } = next.value;
    if (type === "text-start" && hasText) {
      yield { text: "\n" };
    } else if (type === "text-delta" && text) {
      hasText = true;
      yield { text };
    }
  }
}
