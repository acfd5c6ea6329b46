// Shows an answer to a conversation's watchers while it is being written.
//
// The answer's own reader sets the pace. Its text is queued for the journal, and nothing here waits for that.

import type { UIMessageChunk } from "ai";

import type { Caller } from "../caller.js";
import { EntryService } from "../gen/custody/journal/v1/entries_pb.js";
import { findChat } from "./chat.js";

export function broadcast<C extends UIMessageChunk>(
  caller: Caller,
  chatId: string,
  stream: ReadableStream<C>,
  onError?: (error: unknown) => unknown,
): ReadableStream<C> {
  const queue = new TransformStream<string, string>();
  const [reader, writer] = [stream.getReader(), queue.writable.getWriter()];
  let externalId = "";
  let hasText = false;

  function show(chunk: UIMessageChunk): void {
    if (chunk.type === "start") {
      externalId = chunk.messageId ?? externalId;
    } else if (chunk.type === "text-start" && hasText) {
      // The finished entry's text has a line break between its parts too.
      writer.write("\n").catch(ignore);
    } else if (chunk.type === "text-delta") {
      if (!hasText) {
        send(caller, chatId, externalId, queue.readable).catch(onError).catch(ignore);
      }
      hasText = true;
      writer.write(chunk.delta).catch(ignore);
    }
  }
  const end = () => void writer.close().catch(ignore);

  return new ReadableStream<C>({
    async pull(controller) {
      try {
        const next = await reader.read();
        if (next.done) {
          end();
          controller.close();
        } else {
          show(next.value);
          controller.enqueue(next.value);
        }
      } catch (error) {
        end();
        throw error;
      }
    },
    cancel(reason) {
      end();
      return reader.cancel(reason);
    },
  });
}

async function send(caller: Caller, chatId: string, externalId: string, queue: ReadableStream<string>): Promise<void> {
  const texts = queue.getReader();
  async function* requests(conversationId: string) {
    yield { conversationId, externalId };
    for (let next = await texts.read(); !next.done; next = await texts.read()) {
      yield { text: next.value };
    }
  }
  try {
    const conversationId = await findChat(caller, chatId);
    // A chat that has not been saved yet has no watchers.
    if (conversationId !== undefined) {
      await caller.stub(EntryService).streamAnswer(requests(conversationId));
    }
  } finally {
    await texts.cancel();
  }
}

function ignore(): void {
  // The answer goes on without its watchers.
}
