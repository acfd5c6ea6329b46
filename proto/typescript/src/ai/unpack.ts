// Reads an entry's content as a message, whether `pack.ts` or any other client wrote it.
//
// Another participant can write any layout. So a slot yields only the kinds and fields that are listed here, and never
// a tool's part or provider metadata, which the reader's own route would act on.

import type { Citation, Message as Content, Part } from "../gen/custody/journal/v1/entry_pb.js";
import type { Resource } from "../gen/custody/journal/v1/resource_pb.js";
import { splitInline } from "./files.js";
import { type Fields, isFields, letters, listOf, type Message } from "./message.js";
import { LAYOUT, PRIVATE, ROLES, textOf } from "./pack.js";

export interface Unpacked {
  /** It has stubs for its reasoning, and digests for its inline files. */
  message: Message;
  items: Map<string, Resource>;
  /** The digests of the ids of the messages that it replaces. */
  replaces: string[];
}

export function isPacked(content: Content): boolean {
  return content.parts.some((part) => part.content.case === "data" && part.content.value.type === LAYOUT);
}

export function unpack(id: string, content: Content): Unpacked {
  const parts = content.parts.filter((part) => !part.authorOnly);
  const layout = parse(parts, LAYOUT);
  const own =
    parse(
      content.parts.filter((part) => part.authorOnly),
      PRIVATE,
    ) ?? {};
  const unpacker = new Unpacker(content);
  const message: Message = {
    ...own,
    id,
    role: [...ROLES].find(([, role]) => role === content.role)?.[0] ?? "user",
    ...(layout && "metadata" in layout && { metadata: layout.metadata }),
    parts: zip(layout ? layout.parts : unpacker.slots(), own.parts, (slot, own) => unpacker.part(slot, own)),
  };
  return {
    message,
    items: unpacker.items,
    replaces: Array.isArray(layout?.replaces) ? layout.replaces.map(textOf) : [],
  };
}

class Unpacker {
  readonly items = new Map<string, Resource>();
  readonly #parts: Part["content"][];
  readonly #citations: Citation[];

  constructor({ parts, text, citations }: Content) {
    const shown = parts.filter((part) => !part.authorOnly).map((part) => part.content);
    this.#parts = parts.length > 0 ? shown : [{ case: "text", value: text }];
    this.#citations = [...citations];
  }

  /** The layout of a message that has none. */
  slots(): Fields[] {
    const parts = this.#parts.map((part) => ({ type: part.case === "data" ? dataType(part.value.type) : part.case }));
    const sources = this.#citations.map(({ uri }, index) => ({
      type: uri ? "source-url" : "source-document",
      sourceId: String(index + 1),
      ...(!uri && { mediaType: "text/plain" }),
    }));
    return [...parts, ...sources];
  }

  part(slot: Fields, own: Fields): Fields | undefined {
    const { type } = slot;
    switch (type) {
      case undefined:
        return Object.keys(own).length > 0 ? own : undefined;
      case "step-start":
        return { type, ...own };
      case "source-url":
      case "source-document":
        return {
          type,
          sourceId: textOf(slot.sourceId),
          ...source(slot, type === "source-url", this.#citations.shift()),
          ...own,
        };
      case "steering-message": {
        const inner = (slot: Fields, own: Fields) =>
          slot.type === "text" || slot.type === "file" || !slot.type ? this.part(slot, own) : undefined;
        return { type, id: textOf(slot.id), ...own, parts: zip(slot.parts, own.parts, inner) };
      }
    }
    if (type === "file" && slot.absent) {
      const url = inlineUrl(slot, "", textOf(slot.digest));
      return { type, mediaType: textOf(slot.mediaType), ...strings(slot, "filename"), url, ...own };
    }
    const part = this.#parts.shift();
    if (type === "text" && part?.case === "text") {
      const state = slot.state === "streaming" || slot.state === "done" ? { state: slot.state } : {};
      const citations = zip(slot.citations, own.citations, (slot, own) => this.#citation(slot, own));
      return { type, text: part.value, ...state, ...own, ...("citations" in slot && { citations }) };
    }
    if (type === "file" && part?.case === "file") {
      const { item, uri, mediaType, name } = part.value;
      const digest = letters(item?.digest ?? new Uint8Array());
      if (item) {
        this.items.set(digest, item);
      }
      const url = item ? inlineUrl(slot, mediaType, digest) : uri;
      return { type, mediaType, ...strings(slot, "filename"), ...(name && { filename: name }), url, ...own };
    }
    if (textOf(type).startsWith("data-") && part?.case === "data") {
      return { type, ...strings(slot, "id"), data: JSON.parse(part.value.json) as unknown, ...own };
    }
    return undefined;
  }

  #citation(slot: Fields, own: Fields): Fields {
    const [cited, inner] = [this.#citations.shift(), isFields(slot.source) ? slot.source : {}];
    const isUrl = inner.sourceType === "url";
    const indexes = ["startIndex", "endIndex"].filter(
      (name) => Number.isSafeInteger(slot[name]) && Number(slot[name]) >= 0,
    );
    return {
      ...Object.fromEntries(indexes.map((name) => [name, slot[name]])),
      ...strings(slot, "citedText"),
      ...(cited?.quote && { citedText: cited.quote }),
      ...own,
      source: {
        type: "source",
        sourceType: isUrl ? "url" : "document",
        id: textOf(inner.id),
        ...source(inner, isUrl, cited),
        ...(isFields(own.source) && own.source),
      },
    };
  }
}

function source(slot: Fields, isUrl: boolean, cited: Citation | undefined): Fields {
  const required = isUrl
    ? { url: cited?.uri ?? "" }
    : { mediaType: "", title: "", ...(cited?.uri && { url: cited.uri }) };
  return {
    ...required,
    ...strings(slot, "title", "mediaType", "filename"),
    ...(cited?.title && { title: cited.title }),
  };
}

function inlineUrl(slot: Fields, mediaType: string, digest: string): string {
  return (splitInline(slot.head)?.head ?? `data:${mediaType.replaceAll(",", "")};base64,`) + digest;
}

function dataType(type: string): string {
  return type.startsWith("data-") ? type : `data-${type}`;
}

function zip(slots: unknown, owns: unknown, join: (slot: Fields, own: Fields) => Fields | undefined): Fields[] {
  const list = listOf(owns);
  return listOf(listOf(slots).map((slot, index) => join(slot, list[index] ?? {})));
}

function strings(fields: Fields, ...names: string[]): Fields {
  return Object.fromEntries(names.flatMap((name) => (typeof fields[name] === "string" ? [[name, fields[name]]] : [])));
}

function parse(parts: Part[], type: string): Fields | undefined {
  const data = parts.flatMap(({ content }) => (content.case === "data" ? [content.value] : []));
  const value: unknown = JSON.parse(data.find((part) => part.type === type)?.json ?? "null");
  return isFields(value) ? value : undefined;
}
