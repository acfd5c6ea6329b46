// A conversation's entries as a tree of messages.

import type { Caller } from "../caller.js";
import { EntryService } from "../gen/custody/journal/v1/entries_pb.js";
import type { Entry } from "../gen/custody/journal/v1/entry_pb.js";
import { sha256 } from "./message.js";
import { isPacked, unpack, type Unpacked } from "./unpack.js";

/** One version of a message. */
export interface Stored extends Unpacked {
  entry: Entry;
}

export class History {
  readonly head: bigint;
  /** The ids of the retracted and erased entries. A message that has no `external_id` is known by its entry's id. */
  readonly withdrawnIds: ReadonlySet<string>;
  readonly #entries = new Map<bigint, Entry>();
  readonly #stored = new Map<Entry, Stored>();
  readonly #versions = new Map<string, Stored[]>();
  readonly #idsByDigest = new Map<string, string>();

  static async read(caller: Caller, conversationId: string): Promise<History> {
    const entries: Entry[] = [];
    let pageToken = "";
    do {
      const page = await caller.stub(EntryService).listEntries({ conversationId, pageToken, pageSize: 1000 });
      entries.push(...page.entries);
      pageToken = page.nextPageToken;
    } while (pageToken);
    return new History(entries);
  }

  constructor(entries: Entry[]) {
    this.head = entries.at(-1)?.sequence ?? 0n;
    this.withdrawnIds = new Set(entries.filter((entry) => entry.retracted).map((entry) => entry.id));
    for (const entry of entries) {
      this.#entries.set(entry.sequence, entry);
      if (entry.content.case === "message") {
        // An id is its first author's, so that nobody can replace another's message by using the same id.
        const [first] = this.versions(entry.externalId);
        const mayUse = first ? first.entry.authorId === entry.authorId && isPacked(entry.content.value) : true;
        const stored = {
          ...unpack(mayUse && entry.externalId ? entry.externalId : entry.id, entry.content.value),
          entry,
        };
        this.#stored.set(entry, stored);
        this.#idsByDigest.set(sha256(stored.message.id), stored.message.id);
        this.#versions.set(stored.message.id, [...this.versions(stored.message.id), stored]);
      }
    }
  }

  /** Oldest first, from every branch. They have one author. */
  versions(id: string): Stored[] {
    return this.#versions.get(id) ?? [];
  }

  /** The entries from the first to `last`, along its branch. */
  branch(last: bigint): Entry[] {
    const entries: Entry[] = [];
    for (let entry = this.#entries.get(last); entry; entry = this.#entries.get(parentOf(entry))) {
      entries.push(entry);
    }
    return entries.reverse();
  }

  /** The messages that a branch shows, in order, by id. A later version takes the place of an earlier one. */
  view(last: bigint = this.head): Map<string, Stored> {
    const shown = new Map<string, Stored>();
    for (const stored of this.branch(last).flatMap((entry) => this.#stored.get(entry) ?? [])) {
      for (const id of stored.replaces.flatMap((digest) => this.#idsByDigest.get(digest) ?? [])) {
        if (shown.get(id)?.entry.authorId === stored.entry.authorId) {
          shown.delete(id);
        }
      }
      shown.set(stored.message.id, stored);
    }
    return shown;
  }
}

export function parentOf(entry: Entry): bigint {
  return entry.parentSequence ?? entry.sequence - 1n;
}
