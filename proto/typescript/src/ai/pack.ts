// Writes a message as an entry's content. `unpack.ts` reads it.
//
// Text, files and data become the journal's own parts, and sources become its citations. Two data parts follow. The
// layout, which everyone reads, has a slot for each of the message's parts. The private part, which only the author
// reads, has every other field of each part: all of a tool's part, provider metadata, and whatever is unknown.

import { create, type MessageInitShape } from "@bufbuild/protobuf";

import {
  type CitationSchema,
  type Message as Content,
  MessageRole,
  MessageSchema,
  type PartSchema,
} from "../gen/custody/journal/v1/entry_pb.js";
import type { Resource } from "../gen/custody/journal/v1/resource_pb.js";
import { splitInline } from "./files.js";
import { type Fields, isFields, listOf, type Message, sha256, without } from "./message.js";

export const LAYOUT = "ai-sdk.layout";
export const PRIVATE = "ai-sdk.private";
export const ROLES = new Map([
  ["user", MessageRole.USER],
  ["assistant", MessageRole.ASSISTANT],
  ["system", MessageRole.SYSTEM],
]);

/** A part's slot in the layout, and its private fields. */
type Halves = [slot: Fields, own: Fields];

/**
 * `items` has the uploaded files by digest. `replaces` has the ids of the author's earlier messages that are no longer
 * shown, though they are on the entry's branch. Their digests are stored, since redaction could change an id.
 */
export function pack(
  message: Message,
  items: ReadonlyMap<string, Resource> = new Map(),
  replaces: string[] = [],
): Content {
  const packer = new Packer(items);
  const [slots, owns] = unzip(message.parts.map((part) => packer.part(part)));
  packer.data(LAYOUT, {
    parts: slots,
    metadata: message.metadata,
    replaces: replaces.length > 0 ? replaces.map(sha256) : undefined,
  });
  const fields = without(message, "id", "role", "parts", "metadata");
  if ([fields, ...owns].some((own) => Object.keys(own).length > 0)) {
    packer.data(PRIVATE, { ...fields, parts: owns }, true);
  }
  return create(MessageSchema, { role: ROLES.get(message.role), parts: packer.parts, citations: packer.citations });
}

class Packer {
  readonly parts: MessageInitShape<typeof PartSchema>[] = [];
  readonly citations: MessageInitShape<typeof CitationSchema>[] = [];
  readonly #items: ReadonlyMap<string, Resource>;

  constructor(items: ReadonlyMap<string, Resource>) {
    this.#items = items;
  }

  part(part: Fields): Halves {
    switch (part.type) {
      case "text":
        this.parts.push({ content: { case: "text", value: textOf(part.text) } });
        return nest(split(without(part, "text"), "type", "state"), "citations", (citation) => this.#citation(citation));
      case "file":
        return this.#file(part);
      case "source-url":
      case "source-document":
        return this.#source(part, "sourceId");
      case "steering-message":
        return nest(split(part, "type", "id"), "parts", (inner) => this.part(inner));
      case "step-start":
        return split(part, "type");
    }
    if (String(part.type).startsWith("data-") && "data" in part) {
      this.data(String(part.type), part.data);
      return split(without(part, "data"), "type", "id");
    }
    return [{}, part];
  }

  data(type: string, value: unknown, authorOnly = false): void {
    this.parts.push({ authorOnly, content: { case: "data", value: { type, json: JSON.stringify(value) } } });
  }

  #file(part: Fields): Halves {
    const inline = splitInline(part.url);
    const item = inline && this.#items.get(inline.body);
    const [slot, own] = split(without(part, "url", ...filled(part, "mediaType", "filename")), "type", "filename");
    const value = {
      item,
      uri: inline ? "" : textOf(part.url),
      mediaType: textOf(part.mediaType),
      name: textOf(part.filename),
    };
    // A file that could not be uploaded keeps its slot, so that the message is known when it comes again.
    if (inline && !item) {
      return [
        { ...slot, head: inline.head, digest: inline.body, absent: true, ...split(part, "mediaType", "filename")[0] },
        own,
      ];
    }
    this.parts.push({ content: { case: "file", value } });
    return [{ ...slot, head: inline?.head }, own];
  }

  #source(source: Fields, id: string, quote = ""): Halves {
    this.citations.push({ title: textOf(source.title), uri: textOf(source.url), quote });
    const rest = without(source, ...filled(source, "title", "url"));
    return split(rest, "type", "sourceType", id, "title", "mediaType", "filename");
  }

  #citation(citation: Fields): Halves {
    const source = this.#source(isFields(citation.source) ? citation.source : {}, "id", textOf(citation.citedText));
    const rest = without(citation, "source", ...filled(citation, "citedText"));
    const [slot, own] = split(rest, "startIndex", "endIndex", "citedText");
    return [
      { ...slot, source: source[0] },
      { ...own, source: source[1] },
    ];
  }
}

function split(fields: Fields, ...shown: string[]): Halves {
  return [
    Object.fromEntries(Object.entries(fields).filter(([name]) => shown.includes(name))),
    without(fields, ...shown),
  ];
}

/** Splits each member of a list that `own` holds. */
function nest([slot, own]: Halves, name: string, each: (inner: Fields) => Halves): Halves {
  if (!Array.isArray(own[name])) {
    return [slot, own];
  }
  const [slots, owns] = unzip(listOf(own[name]).map(each));
  return [
    { ...slot, [name]: slots },
    { ...own, [name]: owns },
  ];
}

function unzip(halves: Halves[]): [Fields[], Fields[]] {
  return [halves.map(([slot]) => slot), halves.map(([, own]) => own)];
}

/** Protobuf cannot tell an empty string from none, so an empty one stays in the JSON. */
function filled(fields: Fields, ...names: string[]): string[] {
  return names.filter((name) => textOf(fields[name]) !== "");
}

export function textOf(value: unknown): string {
  return typeof value === "string" ? value : "";
}
