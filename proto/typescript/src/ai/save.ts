// Saves a list of messages: compares it with the journal, uploads its files, appends, and then stores its reasoning.

import { create, toBinary } from "@bufbuild/protobuf";

import type { Caller } from "../caller.js";
import { refusalOf } from "../error.js";
import { EntryService } from "../gen/custody/journal/v1/entries_pb.js";
import { type Entry, EntrySchema } from "../gen/custody/journal/v1/entry_pb.js";
import type { Resource } from "../gen/custody/journal/v1/resource_pb.js";
import { batches, REQUEST_BYTES } from "./batches.js";
import type { Seat } from "./chat.js";
import { findSame } from "./compare.js";
import { digestsOf, type File, isGone, lift, upload } from "./files.js";
import { History, type Stored } from "./history.js";
import { type Dropped, type Message, sha256 } from "./message.js";
import { pack } from "./pack.js";
import { type Match, plan } from "./plan.js";
import { type Block, hide, keysOf } from "./reasoning.js";
import { State } from "./state.js";

/** What a save did. */
export interface Saved {
  conversationId: string;
  /** The ids of the messages that were appended. */
  appended: string[];
  dropped: Dropped[];
}

/** A message in the form that is stored, and what was taken out of it. */
interface Draft extends Match {
  message: Message;
  blocks: Map<string, Block>;
  files: Map<string, File>;
  /** True if an earlier message of the list was withdrawn, which the reasoning of this one could repeat. */
  followsWithdrawn?: boolean;
}

/** How often a save starts again because another writer came first. */
const TRIES = 50;
const ATTACHMENTS = 32;
const PARTS = 1000;
/** A message up to this size is appended without asking first whether it fits, until one has been refused. */
const SMALL_BYTES = 16 << 10;

export class Save {
  readonly #caller: Caller;
  readonly #seat: Seat;
  readonly #state: State;
  readonly #appended: string[] = [];
  readonly #dropped = new Map<string, Dropped>();
  readonly #uploaded = new Map<string, Resource>();
  #wasRefused = false;

  constructor(caller: Caller, seat: Seat) {
    this.#caller = caller;
    this.#seat = seat;
    this.#state = new State(caller, seat.conversationId);
  }

  async run(messages: Message[]): Promise<Saved> {
    const drafts = messages.map((given) => {
      const { message, blocks } = hide(given);
      return { id: given.id, blocks, ...lift(message) };
    });
    for (let tries = 1; ; tries++) {
      try {
        await this.#attempt(drafts);
        return {
          conversationId: this.#seat.conversationId,
          appended: this.#appended,
          dropped: [...this.#dropped.values()],
        };
      } catch (error) {
        const reason = refusalOf(error)?.reason;
        if (reason === "LIMIT_EXCEEDED" && !this.#wasRefused) {
          this.#wasRefused = true;
        } else if (reason !== "HEAD_MOVED" || tries >= TRIES) {
          throw error;
        }
      }
    }
  }

  async #attempt(drafts: Draft[]): Promise<void> {
    const { conversationId, memberId } = this.#seat;
    const basis = await this.#state.basis();
    const history = await History.read(this.#caller, conversationId);
    const { parent, writes } = plan(history, memberId, await this.#match(history, drafts));

    const prepared: { draft: Draft; entry: Entry }[] = [];
    for (const { match: draft, replaces } of writes) {
      const value = pack(draft.message, await this.#attach(history, draft), replaces);
      const parentSequence = prepared.length === 0 && parent !== history.head ? parent : undefined;
      const content = { case: "message" as const, value };
      prepared.push({ draft, entry: create(EntrySchema, { externalId: draft.id, parentSequence, content }) });
    }
    let expectedHead = history.head;
    for (const batch of batches(prepared, ({ entry }) => toBinary(EntrySchema, entry).length)) {
      const entries = batch.map(({ entry }) => entry);
      await this.#caller.stub(EntryService).appendEntries({ conversationId, entries, expectedHead });
      for (const { draft } of batch) {
        expectedHead += 1n;
        this.#appended.push(draft.id);
        await this.#putBlocks(history, draft, expectedHead, basis);
      }
    }
  }

  /** Pairs each message with its stored version, and leaves out those that must not be written. */
  async #match(history: History, drafts: Draft[]): Promise<Draft[]> {
    const view = history.view();
    const list = drafts.map(({ id, message }) => {
      const [shown, all] = [view.get(id), history.versions(id).toReversed()];
      return { message, versions: shown ? [shown, ...all.filter((stored) => stored !== shown)] : all };
    });
    const found = await findSame(this.#caller, this.#state, list);
    const matches: Draft[] = [];
    let followsWithdrawn = false;
    for (const [index, draft] of drafts.entries()) {
      const [same, latest] = [found[index], list[index]?.versions[0]];
      const isShown = same !== undefined && same === view.get(draft.id);
      const isWithdrawn = !isShown && history.withdrawnIds.size > 0 && (await this.#isWithdrawn(history, draft.id));
      const cause = isWithdrawn ? "withdrawn" : !same && (await this.#objection(draft, latest));
      followsWithdrawn ||= isWithdrawn;
      if (!cause) {
        matches.push({ ...draft, same, followsWithdrawn });
        continue;
      }
      this.#drop(draft, "message", cause);
      if (view.has(draft.id)) {
        matches.push({ ...draft, same: latest });
      }
    }
    return matches;
  }

  /** Why a new version cannot be stored. It stays in the browser's list, so an error would fail every later save too. */
  async #objection(draft: Draft, latest: Stored | undefined): Promise<Dropped["cause"] | undefined> {
    if (latest && latest.entry.authorId !== this.#seat.memberId) {
      return "not-author";
    }
    if (this.#seat.isGeneral && draft.message.role === "system") {
      return "not-allowed";
    }
    const bytes = Buffer.byteLength(JSON.stringify(draft.message));
    const value = pack(draft.message);
    if (bytes > REQUEST_BYTES || value.parts.length + digestsOf(draft.message).length > PARTS) {
      return "too-large";
    }
    // Asking before the upload also keeps a refused message from leaving a file behind.
    if (bytes > SMALL_BYTES || draft.files.size > 0 || this.#wasRefused) {
      const { conversationId } = this.#seat;
      const entries = [{ externalId: draft.id, content: { case: "message" as const, value } }];
      try {
        await this.#caller.stub(EntryService).appendEntries({ conversationId, entries, validateOnly: true });
      } catch (error) {
        if (refusalOf(error)?.reason !== "LIMIT_EXCEEDED") {
          throw error;
        }
        return "too-large";
      }
    }
    return undefined;
  }

  /** True if any version of the message has been retracted or erased. Another version could repeat that one. */
  async #isWithdrawn(history: History, id: string): Promise<boolean> {
    if (history.withdrawnIds.has(id)) {
      return true;
    }
    const request = { conversationId: this.#seat.conversationId, externalId: id, pageSize: 1000 };
    let pageToken = "";
    do {
      const page = await this.#caller.stub(EntryService).listEntries({ ...request, pageToken });
      if (page.entries.some((entry) => entry.retracted)) {
        return true;
      }
      pageToken = page.nextPageToken;
    } while (pageToken);
    return false;
  }

  /** Uploads the files that no earlier version of the message has. */
  async #attach(history: History, draft: Draft): Promise<Map<string, Resource>> {
    const items = new Map<string, Resource>();
    for (const [digest, file] of draft.files) {
      const earlier = history.versions(draft.id).findLast(({ message }) => digestsOf(message).includes(digest));
      const kept = earlier?.items.get(digest);
      let item: Resource | Dropped["cause"];
      if (kept) {
        item = (await isGone(this.#caller, kept)) ? "withdrawn" : kept;
      } else if (this.#seat.isGeneral) {
        item = "not-allowed";
      } else {
        item = items.size < ATTACHMENTS ? await this.#upload(draft, digest, file) : "too-large";
      }
      if (typeof item === "string") {
        this.#drop(draft, "file", item, digest);
      } else {
        items.set(digest, item);
      }
    }
    return items;
  }

  async #upload(draft: Draft, digest: string, file: File): Promise<Resource | Dropped["cause"]> {
    const { conversationId } = this.#seat;
    const requestId = sha256(JSON.stringify([conversationId, draft.id, digest]));
    let item = this.#uploaded.get(requestId);
    if (item) {
      return item;
    }
    try {
      item = await upload(this.#caller, requestId, file);
    } catch (error) {
      switch (refusalOf(error)?.reason) {
        case "NOT_GRANTED":
          return "not-allowed";
        case "LIMIT_EXCEEDED":
          return "too-large";
        default:
          throw error;
      }
    }
    this.#uploaded.set(requestId, item);
    return item;
  }

  /** A block that an earlier version names is not put again, so one that has expired or been removed stays away. */
  async #putBlocks(history: History, draft: Draft, sequence: bigint, basis: string): Promise<void> {
    const earlier = history.versions(draft.id).flatMap(({ message }) => keysOf(message.parts));
    for (const [key, block] of draft.blocks) {
      if (earlier.includes(key)) {
        continue;
      }
      const cause = draft.followsWithdrawn ? "withdrawn" : await this.#state.putBlock(key, block, sequence, basis);
      if (cause) {
        this.#drop(draft, "reasoning", cause, key);
      }
    }
  }

  #drop({ id }: Draft, what: Dropped["what"], cause: Dropped["cause"], key = ""): void {
    this.#dropped.set(JSON.stringify([id, what, key]), { messageId: id, what, cause });
  }
}
