// Moves inline files to the Library and back.
//
// In between, a file part's `data:` URL has the SHA-256 of its bytes in their place.

import { create } from "@bufbuild/protobuf";
import { createAsyncIterable } from "@connectrpc/connect/protocol";

import type { Caller } from "../caller.js";
import { refusalOf } from "../error.js";
import { LibraryService } from "../gen/custody/journal/v1/library_pb.js";
import { type Resource, ResourceKind, ResourceSchema } from "../gen/custody/journal/v1/resource_pb.js";
import { type Fields, listOf, type Message, sha256 } from "./message.js";

export interface File {
  bytes: Buffer;
  mediaType: string;
  name: string;
}

const PIECE_BYTES = 1 << 20;

/** Splits a `data:` URL after its comma. */
export function splitInline(url: unknown): { head: string; body: string } | undefined {
  if (typeof url !== "string") {
    return undefined;
  }
  const head = /^data:[^,]*,/i.exec(url)?.[0];
  return head === undefined ? undefined : { head, body: url.slice(head.length) };
}

/** Returns the message with digests in place of bytes, and the files by digest. */
export function lift(message: Message): { message: Message; files: Map<string, File> } {
  const files = new Map<string, File>();
  const lifted = mapInline(message, (body, head, { mediaType, filename }) => {
    const bytes = isBase64(head)
      ? Buffer.from(body.includes("%") ? decode(body).toString() : body, "base64")
      : decode(body);
    const digest = sha256(bytes);
    files.set(digest, { bytes, mediaType: String(mediaType), name: typeof filename === "string" ? filename : "" });
    return digest;
  });
  return { message: lifted, files };
}

/** Puts the bytes back, and leaves out the files whose bytes are not given. */
export function lower(message: Message, files: ReadonlyMap<string, Buffer | undefined>): Message {
  return mapInline(message, (digest, head) => {
    const bytes = files.get(digest);
    return bytes && (isBase64(head) ? bytes.toString("base64") : encode(bytes));
  });
}

export function digestsOf(message: Message): string[] {
  const digests: string[] = [];
  mapInline(message, (digest) => void digests.push(digest));
  return digests;
}

export function withoutFiles(message: Message, digests: readonly string[]): Message {
  return mapInline(message, (digest) => (digests.includes(digest) ? undefined : digest));
}

/** A repeat with the same `requestId` makes no second artifact. */
export async function upload(caller: Caller, requestId: string, { bytes, mediaType, name }: File): Promise<Resource> {
  const title =
    Array.from(name.replace(/[\p{Cc}\s]+/gu, " ").trim())
      .slice(0, 200)
      .join("") || "Attachment";
  const header = { requestId, kind: ResourceKind.ARTIFACT, title, mediaType, sizeBytes: BigInt(bytes.length) };
  const count = Math.max(1, Math.ceil(bytes.length / PIECE_BYTES));
  const pieces = Array.from({ length: count }, (_, index) => ({
    header: index === 0 ? header : undefined,
    data: bytes.subarray(index * PIECE_BYTES, (index + 1) * PIECE_BYTES),
    last: index === count - 1,
  }));
  const { item } = await caller.persist(() => caller.stub(LibraryService).uploadItem(createAsyncIterable(pieces)));
  return create(ResourceSchema, { kind: ResourceKind.ARTIFACT, id: item?.id, revision: item?.version?.number });
}

/** Returns `undefined` if the file has been deleted or erased. */
export async function download(caller: Caller, item: Resource): Promise<Buffer | undefined> {
  const pieces: Uint8Array[] = [];
  try {
    for await (const { data } of caller.stub(LibraryService).downloadItem(select(item))) {
      pieces.push(data);
    }
  } catch (error) {
    throwUnlessGone(error);
    return undefined;
  }
  return Buffer.concat(pieces);
}

export async function isGone(caller: Caller, item: Resource | undefined): Promise<boolean> {
  try {
    return item === undefined || !(await caller.stub(LibraryService).getItem(select(item))).item;
  } catch (error) {
    throwUnlessGone(error);
    return true;
  }
}

function throwUnlessGone(error: unknown): void {
  if (refusalOf(error)?.reason !== "ITEM_NOT_FOUND") {
    throw error;
  }
}

function select({ id, revision }: Resource) {
  return { item: { by: { case: "itemId" as const, value: id }, version: revision } };
}

/** Maps what follows the comma in each inline file's URL. `undefined` removes the part. */
function mapInline(message: Message, change: (body: string, head: string, part: Fields) => string | undefined) {
  const map = (part: Fields): Fields[] => {
    if (part.type === "steering-message") {
      return [{ ...part, parts: listOf(part.parts).flatMap(map) }];
    }
    const inline = part.type === "file" ? splitInline(part.url) : undefined;
    if (inline === undefined) {
      return [part];
    }
    const body = change(inline.body, inline.head, part);
    return body === undefined ? [] : [{ ...part, url: inline.head + body }];
  };
  return { ...message, parts: message.parts.flatMap(map) };
}

function isBase64(head: string): boolean {
  return /;base64,$/i.test(head);
}

/** A URL's escapes stand for bytes, which need not be UTF-8. */
function decode(body: string): Buffer {
  const pieces = body.split(/%([\da-f]{2})/i);
  return Buffer.concat(pieces.map((piece, index) => Buffer.from(piece, index % 2 === 1 ? "hex" : "utf8")));
}

function encode(bytes: Buffer): string {
  const escape = (byte: string) => `%${Buffer.from(byte, "latin1").toString("hex").toUpperCase()}`;
  return bytes.toString("latin1").replace(/[^\w.!~*'()-]/g, escape);
}
