// What is kept in the member's private state in a conversation.

import { randomUUID } from "node:crypto";

import type { Caller } from "../caller.js";
import { refusalOf } from "../error.js";
import { DropCause, type StateRecord, StateService } from "../gen/custody/journal/v1/state_pb.js";
import { batches, REQUEST_BYTES } from "./batches.js";
import type { Dropped } from "./message.js";
import type { Block } from "./reasoning.js";

const BLOCKS = "ai-sdk/reasoning";
const CLOSED = ["NOT_GRANTED", "REVISION_NOT_GRANTED"];

export class State {
  readonly #caller: Caller;
  readonly #conversationId: string;

  constructor(caller: Caller, conversationId: string) {
    this.#caller = caller;
    this.#conversationId = conversationId;
  }

  /** Read this before the entries, so that a block is not written after its message was taken away. */
  async basis(): Promise<string> {
    const space = { conversationId: this.#conversationId, name: BLOCKS };
    return (await this.#caller.stub(StateService).readState({ space, keys: ["none"] })).basis;
  }

  /** Leaves out the blocks that were dropped, or have expired or been removed. */
  async blocks(keys: string[]): Promise<Map<string, Block>> {
    const records = await this.#read(BLOCKS, keys).catch((error: unknown) => {
      // A claim may be allowed to read a conversation, and not its member's state there.
      if (!CLOSED.includes(refusalOf(error)?.reason ?? "")) {
        throw error;
      }
      return [];
    });
    return new Map(records.flatMap(({ key, value }) => (value.case === "block" ? [[key, value.value]] : [])));
  }

  /** Stores a block whose message is the entry `lastSequence`. Returns the cause if it was dropped instead. */
  async putBlock(key: string, value: Block, lastSequence: bigint, basis: string): Promise<Dropped["cause"] | undefined> {
    const space = { conversationId: this.#conversationId, name: BLOCKS };
    const record = { key, value: { case: "block" as const, value } };
    const put = { record, keepExisting: true, followsEntries: true, lastSequence };
    if (value.sealed.reduce((sum, text) => sum + text.length, Buffer.byteLength(value.text)) > REQUEST_BYTES) {
      return "too-large";
    }
    try {
      const [dropped] = (await this.#caller.stub(StateService).writeState({ space, puts: [put], basis })).dropped;
      return dropped && (dropped.cause === DropCause.TENANT_REFUSES ? "tenant-refuses" : "needs-redaction");
    } catch (error) {
      switch (refusalOf(error)?.reason) {
        case "SOURCE_WITHDRAWN":
          return "withdrawn";
        case "LIMIT_EXCEEDED":
          return "too-large";
        default:
          throw error;
      }
    }
  }

  /**
   * Learns what redaction makes of each text, by passing it through a space that is then deleted. A stored digest of
   * the original would be quicker to compare, but a short password could be guessed from it.
   */
  async redact(texts: string[]): Promise<Map<string, string>> {
    const redacted = new Map<string, string>();
    const state = this.#caller.stub(StateService);
    const sendable = [...new Set(texts)].filter((text) => Buffer.byteLength(text) <= REQUEST_BYTES);
    for (const batch of batches(sendable, (text) => Buffer.byteLength(text))) {
      const space = { conversationId: this.#conversationId, name: `ai-sdk/compare/${randomUUID()}` };
      const puts = batch.map((value, index) => ({
        record: { key: String(index), value: { case: "text" as const, value } },
      }));
      try {
        const { redactedKeys } = await state.writeState({ space, puts });
        const records = await this.#read(space.name, redactedKeys);
        if (records.length < redactedKeys.length) {
          // A retraction has just removed them.
          return await this.redact(texts);
        }
        for (const { key, value } of records) {
          redacted.set(batch[Number(key)] ?? "", value.case === "text" ? value.value : "");
        }
      } catch (error) {
        // A text that is too large for a record was too large for an entry, so no stored text came from it.
        if (refusalOf(error)?.reason !== "LIMIT_EXCEEDED") {
          throw error;
        }
      } finally {
        await state.deleteStateSpace({ space });
      }
    }
    return redacted;
  }

  async #read(name: string, all: string[]): Promise<StateRecord[]> {
    const [space, records] = [{ conversationId: this.#conversationId, name }, [] as StateRecord[]];
    for (const keys of batches(all, (key) => key.length)) {
      let pageToken = "";
      do {
        const page = await this.#caller.stub(StateService).readState({ space, keys, pageToken, pageSize: keys.length });
        records.push(...page.records);
        pageToken = page.nextPageToken;
      } while (pageToken);
    }
    return records;
  }
}
