// `@custody/client/ai`: keeps the AI SDK's UIMessages in the journal, and gives it the broker's tools.

import type { UIMessage, UIMessageChunk } from "ai";

import type { Caller } from "../caller.js";
import { findChat, noteLoaded, takeSeat } from "./chat.js";
import { download, lower } from "./files.js";
import { History } from "./history.js";
import { broadcast } from "./live.js";
import { copyOf, type Message } from "./message.js";
import { keysOf, reveal } from "./reasoning.js";
import { Save, type Saved } from "./save.js";
import { State } from "./state.js";

export type { Dropped } from "./message.js";
export type { Saved } from "./save.js";
export { type BrokerTools, brokerTools } from "./tools/index.js";
export type { ConnectionNeeded, ToolOptions } from "./tools/options.js";
export type { ToolResult } from "./tools/result.js";

/**
 * The chats of one member or claim. It holds nothing, so make one for each request.
 *
 * A chat id is the id of a conversation that the member takes part in, or else the member's own `external_id`. A claim
 * must give a conversation's id.
 */
export class ChatStore<M extends UIMessage = UIMessage> {
  readonly #caller: Caller;

  constructor(caller: Caller) {
    this.#caller = caller;
  }

  /** The messages of the latest branch, oldest first. A chat that does not exist has none. */
  async load(chatId: string): Promise<M[]> {
    const conversationId = await findChat(this.#caller, chatId);
    if (conversationId === undefined) {
      return [];
    }
    const shown = [...(await History.read(this.#caller, conversationId)).view().values()];
    const keys = shown.flatMap(({ message }) => keysOf(message.parts));
    const blocks = await new State(this.#caller, conversationId).blocks(keys);
    const messages: Message[] = [];
    for (const { message, items } of shown) {
      const files = new Map<string, Buffer | undefined>();
      for (const [digest, item] of items) {
        files.set(digest, await download(this.#caller, item));
      }
      const whole = reveal(lower(message, files), blocks);
      // The SDK allows only an assistant's message to be empty.
      if (whole.parts.length > 0 || whole.role === "assistant") {
        messages.push(whole);
      }
    }
    await noteLoaded(this.#caller, chatId, conversationId, messages);
    return messages as unknown as M[];
  }

  /**
   * Takes the chat's whole list, and stores what is new or changed. The first save creates the chat. It is safe to
   * repeat. The result lists what could not be stored.
   */
  async save(chatId: string, messages: readonly M[]): Promise<Saved> {
    const list = copyOf(messages);
    return new Save(this.#caller, await takeSeat(this.#caller, chatId, list)).run(list);
  }

  /**
   * Passes on a stream from `toUIMessageStream` unchanged, and shows its text to the chat's watchers as it goes by. A
   * failure to show it goes to `onError`, and never reaches the stream.
   */
  broadcast<C extends UIMessageChunk>(
    chatId: string,
    stream: ReadableStream<C>,
    onError?: (error: unknown) => unknown,
  ): ReadableStream<C> {
    return broadcast(this.#caller, chatId, stream, onError);
  }
}
