// Finds the stored version that says the same as a message in a saved list.
//
// A browser may have the message as it was first sent, or as it was loaded: redacted, or without a block or a file that
// is gone. None of those differences makes it a new version.

import type { Caller } from "../caller.js";
import { digestsOf, isGone, withoutFiles } from "./files.js";
import type { Stored } from "./history.js";
import { canonical, type Message } from "./message.js";
import { pack } from "./pack.js";
import { keysOf, reveal } from "./reasoning.js";
import type { State } from "./state.js";

/** A text that the journal redacts on its own. */
interface Piece {
  text: string;
  isJson?: boolean;
}

/** Gives the first of each message's versions that is the same. Messages have stubs and digests, as stored ones do. */
export async function findSame(
  caller: Caller,
  state: State,
  list: { message: Message; versions: Stored[] }[],
): Promise<(Stored | undefined)[]> {
  const candidates = [];
  for (const { message, versions } of list) {
    const pairs = [];
    for (const stored of versions) {
      const differences = await differencesOf(caller, message, stored);
      if (differences) {
        pairs.push({ stored, differences });
      }
      if (differences?.length === 0) {
        break;
      }
    }
    candidates.push(pairs);
  }
  const texts = candidates.flat().flatMap(({ differences }) => differences.map(([given]) => given.text));
  const redacted = await state.redact(texts.filter((text) => text !== ""));
  const isRedacted = ([given, kept]: [Piece, Piece]) =>
    isEqual({ ...given, text: redacted.get(given.text) ?? given.text }, kept);
  return candidates.map((pairs) => pairs.find(({ differences }) => differences.every(isRedacted))?.stored);
}

/** Returns the pieces that differ, or `undefined` if redaction could not explain the difference. */
async function differencesOf(caller: Caller, message: Message, stored: Stored): Promise<[Piece, Piece][] | undefined> {
  const keys = keysOf(stored.message.parts);
  if (message.role !== stored.message.role || keysOf(message.parts).some((key) => !keys.includes(key))) {
    return undefined;
  }
  const [digests, gone] = [digestsOf(message), [] as string[]];
  for (const digest of digestsOf(stored.message)) {
    if (!digests.includes(digest) && (await isGone(caller, stored.items.get(digest)))) {
      gone.push(digest);
    }
  }
  const [given, kept] = [piecesOf(message), piecesOf(withoutFiles(stored.message, gone))];
  if (given.length !== kept.length) {
    return undefined;
  }
  const pairs = given.map((piece, index): [Piece, Piece] => [piece, kept[index] ?? piece]);
  return pairs.filter(([a, b]) => !isEqual(a, b));
}

function piecesOf(message: Message): Piece[] {
  const { parts, citations } = pack(reveal(message, new Map()));
  const plain = (...texts: string[]) => texts.map((text) => ({ text: text.toWellFormed() }));
  const pieces = parts.flatMap(({ content }): Piece[] => {
    switch (content.case) {
      case "data":
        return [{ text: content.value.json, isJson: true }];
      case "file":
        return plain(content.value.uri, content.value.mediaType, content.value.name);
      default:
        return plain(content.value ?? "");
    }
  });
  return [...pieces, ...citations.flatMap(({ title, uri, quote }) => plain(title, uri, quote))];
}

function isEqual(a: Piece, b: Piece): boolean {
  if (a.text === b.text || !a.isJson || !b.isJson) {
    return a.text === b.text;
  }
  return canonical(JSON.parse(a.text)) === canonical(JSON.parse(b.text));
}
