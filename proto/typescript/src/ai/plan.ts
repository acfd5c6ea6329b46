// Decides which messages of a saved list are appended, and after which entry.
//
// What is new follows the last message of the list that is stored as it is. That starts a branch if the conversation
// had gone on from there. If a branch would cut off someone else's entry, the messages go at the end instead, and name
// those of the author's own that they replace.

import { type History, parentOf, type Stored } from "./history.js";

/** A message of the list, and the stored version that says the same, if there is one. */
export interface Match {
  id: string;
  same?: Stored;
}

export interface Plan<M extends Match> {
  parent: bigint;
  writes: { match: M; replaces: string[] }[];
}

/** Each message that has no `same` must be the member's to write. */
export function plan<M extends Match>(history: History, memberId: string, list: M[]): Plan<M> {
  const start = list.findIndex(({ same }) => !same);
  const changed = list[start];
  if (!changed) {
    return { parent: history.head, writes: [] };
  }
  const [current, ids] = [history.view(), new Set(list.map(({ id }) => id))];
  const isOwn = ({ entry }: Stored) => entry.authorId === memberId;

  // What came before a changed message stays before it, even if the list lacks it.
  const prior = current.get(changed.id);
  const fork = list
    .slice(0, start)
    .map(({ same }) => same?.entry.sequence ?? 0n)
    .reduce((a, b) => (a > b ? a : b), prior ? parentOf(prior.entry) : 0n);
  const [kept, line] = [new Set(history.branch(fork)), history.branch(history.head)];
  const cut = line.filter((entry) => !kept.has(entry) && entry.content.case && entry.content.case !== "retraction");
  const cutsOthers = cut.some((entry) => entry.authorId !== memberId && entry.content.case !== "summary");
  const goesOn =
    !cut.some((entry) => entry.content.case === "message") &&
    (fork === 0n || line.some((entry) => entry.sequence === fork));
  const parent = cutsOthers || goesOn ? history.head : fork;

  const base = history.view(parent);
  const left = [...base].filter(
    ([id, stored]) => isOwn(stored) && !ids.has(id) && (!kept.has(stored.entry) || !current.has(id)),
  );
  const lastShown = list.findLastIndex(({ id, same }) => same && base.get(id) === same);
  const writes = list.flatMap((match, index) => {
    const { id, same } = match;
    // A new version with nothing after it in the list moves to the end, where its answer will follow.
    const replaces = base.has(id) && index > lastShown ? [id] : [];
    return !same || (isOwn(same) && base.get(id) !== same) ? [{ match, replaces }] : [];
  });
  // Each one says it, so that retracting one of them does not show the old messages again.
  writes.forEach(({ replaces }) => replaces.push(...left.map(([id]) => id)));
  return { parent, writes };
}
