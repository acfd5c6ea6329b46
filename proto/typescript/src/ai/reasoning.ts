// Takes hidden reasoning out of a message, and puts it back.
//
// A provider wants all of a step's reasoning and signatures or none, so each step has one block. Where a value was
// taken out, the message keeps a stub that names the block. A subagent's message, which is a tool's output or a part's
// data, has steps and blocks of its own.

import { canonical, type Fields, isFields, listOf, type Message, sha256 } from "./message.js";

/** The fields of a ProviderBlock. */
export interface Block {
  text: string;
  sealed: string[];
}

interface Stub extends Fields {
  custodyBlock: string;
  index: number;
  /** True for reasoning that the step's other items are tied to by id, as OpenAI's are. */
  tied?: true;
}

const METADATA = ["providerMetadata", "callProviderMetadata", "resultProviderMetadata"];
const NESTING = ["output", "data"];
const HIDDEN_NAME = /signature|encrypted|reasoning|thought|thinking|redacted/i;
const SEALED_NAME = /signature|encrypted|^(redacted)?data$/i;
const BASE64 = /^[\w+/-]+={0,2}$/;

/** Returns the message with stubs, and its blocks by key. Equal blocks of one message have equal keys. */
export function hide(message: Message): { message: Message; blocks: Map<string, Block> } {
  const blocks = new Map<string, Block>();
  return { message: { ...message, parts: hideIn(message.parts, message.id, blocks) }, blocks };
}

/** Adds the parts' blocks to `blocks`. */
function hideIn(parts: Fields[], messageId: string, blocks: Map<string, Block>): Fields[] {
  return stepsOf(mapNested(parts, (inner) => hideIn(inner, messageId, blocks))).flatMap((step) => {
    const taken: { value: unknown; stub: Stub }[] = [];
    const take = (value: unknown, fields: Fields = {}) => {
      const stub = { ...fields, custodyBlock: "", index: taken.length };
      taken.push({ value, stub });
      return stub;
    };
    const bare = step.map((part) =>
      String(part.type).startsWith("reasoning")
        ? take(part, hasName(part.providerMetadata, /^itemId$/) ? { tied: true } : {})
        : mapMetadata(part, (name, value) => (hasName({ [name]: value }, HIDDEN_NAME) ? take(value) : value)),
    );
    if (taken.length > 0) {
      const values = taken.map(({ value }) => value);
      const key = sha256(canonical([messageId, values]));
      taken.forEach(({ stub }) => (stub.custodyBlock = key));
      blocks.set(key, seal(values));
    }
    return bare;
  });
}

/** Fills in the stubs. A step whose block is not given also loses what the provider would refuse without it. */
export function reveal(message: Message, blocks: ReadonlyMap<string, Block>): Message {
  return { ...message, parts: revealIn(message.parts, blocks) };
}

function revealIn(parts: Fields[], blocks: ReadonlyMap<string, Block>): Fields[] {
  return stepsOf(mapNested(parts, (inner) => revealIn(inner, blocks))).flatMap((step) => {
    const [key] = keysOf(step);
    if (key === undefined) {
      return step;
    }
    const block = blocks.get(key);
    if (block === undefined) {
      return withoutBlock(step);
    }
    const values = unseal(block);
    const fill = (value: unknown) => (isStub(value) ? values[value.index] : value);
    return listOf(step.map((part) => (isStub(part) ? fill(part) : mapMetadata(part, (_, value) => fill(value)))));
  });
}

/** The keys of the blocks that these parts name. */
export function keysOf(parts: Fields[]): string[] {
  const values: unknown[] = [...parts];
  for (const part of parts) {
    mapMetadata(part, (_, value) => values.push(value));
  }
  const keys = values.filter(isStub).map((stub) => stub.custodyBlock);
  mapNested(parts, (inner) => {
    keys.push(...keysOf(inner));
    return inner;
  });
  return [...new Set(keys)];
}

/** Maps the parts of each subagent's message that these parts hold. */
function mapNested(parts: Fields[], change: (inner: Fields[]) => Fields[]): Fields[] {
  const nested = (part: Fields, name: string) => {
    const held = part[name];
    return isFields(held) && held.role === "assistant" && Array.isArray(held.parts) && held.parts.every(isFields)
      ? { ...part, [name]: { ...held, parts: change(held.parts) } }
      : part;
  };
  return parts.map((part) => NESTING.reduce(nested, part));
}

/** OpenAI refuses an item's id without the reasoning before it, and it knows its own tools' calls only by id. */
function withoutBlock(step: Fields[]): Fields[] {
  const isTied = step.some((part) => isStub(part) && part.tied);
  return step
    .filter((part) => !isStub(part) && !(isTied && part.providerExecuted === true))
    .map((part) => mapMetadata(part, (name, value) => (isStub(value) || name === "itemId" ? undefined : value)))
    .filter((part) => part.type !== "custom" || "providerMetadata" in part);
}

function stepsOf(parts: Fields[]): Fields[][] {
  const steps: Fields[][] = [[]];
  for (const part of parts) {
    if (part.type === "step-start") {
      steps.push([]);
    }
    steps.at(-1)?.push(part);
  }
  return steps;
}

/** Maps each value of a part's provider metadata. `undefined` removes the value, and whatever that leaves empty. */
function mapMetadata(part: Fields, change: (name: string, value: unknown) => unknown): Fields {
  const changeProvider = (_: string, values: unknown) => mapFields(values, change);
  return (mapFields(part, (name, value) => {
    if (METADATA.includes(name)) {
      return mapFields(value, changeProvider);
    }
    if (name === "source" && isFields(value)) {
      return mapMetadata(value, change);
    }
    if ((name === "parts" || name === "citations") && Array.isArray(value)) {
      return value.map((inner: unknown) => (isFields(inner) ? mapMetadata(inner, change) : inner));
    }
    return value;
  }) ?? {}) as Fields;
}

function mapFields(fields: unknown, change: (name: string, value: unknown) => unknown): unknown {
  if (!isFields(fields) || Object.keys(fields).length === 0) {
    return fields;
  }
  const changed = Object.entries(fields).map(([name, value]) => [name, change(name, value)] as const);
  const kept = changed.filter(([, value]) => value !== undefined);
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

function hasName(value: unknown, pattern: RegExp): boolean {
  const fields = typeof value === "object" && value !== null ? Object.entries(value) : [];
  return fields.some(([name, inner]) => (inner !== null && pattern.test(name)) || hasName(inner, pattern));
}

function isStub(value: unknown): value is Stub {
  return isFields(value) && typeof value.custodyBlock === "string";
}

/** Only signatures, ciphertexts and a picture's bytes are sealed. Redaction reads all the rest. */
function seal(values: unknown[]): Block {
  const sealed: string[] = [];
  const text = JSON.stringify(values, (name, value: unknown) => {
    if (typeof value !== "string") {
      return value;
    }
    const head = name === "url" ? /^data:(?!text\/)[^,]*;base64,/.exec(value)?.[0] : undefined;
    const rest = value.slice(head?.length);
    const isSealed = (head !== undefined || SEALED_NAME.test(name)) && BASE64.test(rest);
    return isSealed ? { custodySealed: sealed.push(rest) - 1, head } : value;
  });
  return { text, sealed };
}

function unseal({ text, sealed }: Block): unknown[] {
  return JSON.parse(text, (_, value: unknown) =>
    isFields(value) && typeof value.custodySealed === "number"
      ? (typeof value.head === "string" ? value.head : "") + (sealed[value.custodySealed] ?? "")
      : value,
  ) as unknown[];
}
