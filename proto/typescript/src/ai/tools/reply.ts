// Collects a call's reply, and turns it into text of a bounded size.

import { CallStatus, type InvokeCallResponse } from "../../gen/custody/credential_broker/v1/calls_pb.js";
import { readResult } from "./mcp.js";
import { describe, failure, MAY_HAVE_HAPPENED, repeated, success, type ToolResult } from "./result.js";

const BINARY_TYPES = /^(image\/(?!svg)|audio\/|video\/|font\/|application\/(pdf|zip|gzip))/;

export class Reply {
  readonly #isMcp: boolean;
  readonly #maxCharacters: number;
  readonly #pieces: Uint8Array[] = [];
  #head?: InvokeCallResponse;
  #size = 0;

  constructor(isMcp: boolean, maxCharacters: number) {
    this.#isMcp = isMcp;
    this.#maxCharacters = maxCharacters;
  }

  get hasBegun(): boolean {
    return this.#status !== 0;
  }

  /** An MCP result must be whole to be parsed. The broker bounds its size. */
  get isFull(): boolean {
    return !this.#isMcp && this.#size > 4 * this.#maxCharacters;
  }

  add(response: InvokeCallResponse): void {
    this.#head ??= response;
    if (response.reply) {
      this.#pieces.push(response.reply.data);
      this.#size += response.reply.data.length;
    }
  }

  result(): ToolResult {
    if (!this.hasBegun) {
      return repeated(this.#head?.receipt);
    }
    const [status, body] = [this.#status, Buffer.concat(this.#pieces)];
    const called = this.#isMcp && status === 200 ? readResult(body.toString()) : undefined;
    const { text, isError } = called ?? { text: this.#text(body), isError: status >= 300 && status !== 303 };
    const lines = text ? [this.#cut(text)] : [];
    if (status >= 300 || !(text || called)) {
      const [line, location] = [`HTTP ${String(status)}`, this.#header("location")];
      lines.unshift(location ? this.#cut(`${line}, Location: ${location}`) : line);
    }
    return (isError ? failure : success)([...lines, ...this.#doubt].join("\n") || "The tool returned nothing.");
  }

  /** The status of a reply that broke off still says what became of the call, so a model need not repeat it. */
  broken(error: unknown): ToolResult {
    const line = `The call was sent and answered with HTTP ${String(this.#status)}, but its reply broke off.`;
    return failure([line, ...this.#doubt, describe(error)].join("\n"));
  }

  get #status(): number {
    return this.#head?.reply?.status ?? 0;
  }

  get #doubt(): string[] {
    return this.#head?.receipt?.status === CallStatus.UNKNOWN ? [MAY_HAVE_HAPPENED] : [];
  }

  #header(wanted: string): string {
    return this.#head?.reply?.headers.find(({ name }) => name.toLowerCase() === wanted)?.value ?? "";
  }

  #text(body: Buffer): string {
    const contentType = this.#header("content-type").toLowerCase();
    const text = decode(body, /charset="?([\w-]+)/.exec(contentType)?.[1]);
    const isGarbled = text.includes("\0") || text.split("\ufffd").length - 1 > 1 + text.length / 20;
    if (body.length === 0 || !(isGarbled || BINARY_TYPES.test(contentType))) {
      return text;
    }
    const size = `${this.isFull ? "at least " : ""}${String(body.length)} bytes`;
    return `[Not shown: ${contentType || "binary data"}, ${size}]`;
  }

  #cut(text: string): string {
    const kept = text.slice(0, this.#maxCharacters).toWellFormed();
    return kept.length === text.length ? kept : `${kept}\n[Cut off after ${String(this.#maxCharacters)} characters.]`;
  }
}

function decode(body: Buffer, charset: string | undefined): string {
  try {
    return new TextDecoder(charset).decode(body);
  } catch {
    return body.toString();
  }
}
