// What a generated client takes as its transport.

import type {
  DescMessage,
  DescMethod,
  DescMethodStreaming,
  DescMethodUnary,
  DescService,
  MessageInitShape,
} from "@bufbuild/protobuf";
import {
  type Client,
  type ContextValues,
  createClient,
  type StreamResponse,
  type Transport,
  type UnaryResponse,
} from "@connectrpc/connect";
import { createAsyncIterable } from "@connectrpc/connect/protocol";

import { type Service, SERVICES } from "./config.js";
import { persist, withRequestId } from "./retry.js";
import { seal } from "./tokens.js";

type HeadersInit = ConstructorParameters<typeof Headers>[0];

/** Who is calling, over which connections, and with what timeout and retries. */
export interface Route {
  transports: Record<Service, Transport>;
  timeoutMs: number;
  retries: number;
  metadata: Record<string, string>;
  service?: Service;
}

/**
 * A transport to the whole fleet, for one member, claim or workload. It is cheap to make.
 *
 * It sends each call to the service that its package names, fills in an empty `requestId`, tries again after a
 * transient failure, and wraps the tokens that come back.
 */
export class Caller implements Transport {
  readonly #route: Route;

  constructor(route: Route) {
    this.#route = route;
  }

  /** A client of one generated service. */
  stub<T extends DescService>(service: T): Client<T> {
    return createClient(service, this);
  }

  /** Chooses who answers the RPCs of `custody.common`, which every service has. */
  at(service: Service): Caller {
    return new Caller({ ...this.#route, service });
  }

  /** True if this acts through a claim. */
  get isClaim(): boolean {
    return "custody-claim" in this.#route.metadata;
  }

  /** Repeats `send` after a transient failure. Use it for a stream of requests that you can make again. */
  persist<T>(send: () => Promise<T>): Promise<T> {
    return persist({ retries: this.#route.retries }, send);
  }

  async unary<I extends DescMessage, O extends DescMessage>(
    method: DescMethodUnary<I, O>,
    signal: AbortSignal | undefined,
    timeoutMs: number | undefined,
    header: HeadersInit,
    input: MessageInitShape<I>,
    values?: ContextValues,
  ): Promise<UnaryResponse<I, O>> {
    const [transport, headers] = [this.#transport(method), this.#headers(header)];
    const request = withRequestId(method.input, input);
    const patience = { retries: this.#route.retries, timeoutMs: timeoutMs ?? this.#route.timeoutMs, signal };
    const response = await persist(patience, (left) => transport.unary(method, signal, left, headers, request, values));
    seal(response.message);
    return response;
  }

  /** A stream of responses is retried until its first one arrives. A stream of requests is sent once. */
  async stream<I extends DescMessage, O extends DescMessage>(
    method: DescMethodStreaming<I, O>,
    signal: AbortSignal | undefined,
    timeoutMs: number | undefined,
    header: HeadersInit,
    input: AsyncIterable<MessageInitShape<I>>,
    values?: ContextValues,
  ): Promise<StreamResponse<I, O>> {
    const [transport, headers] = [this.#transport(method), this.#headers(header)];
    const isRepeatable = method.methodKind === "server_streaming";
    const requests = isRepeatable ? await repeatable(method.input, input) : input;
    return persist({ retries: isRepeatable ? this.#route.retries : 0, timeoutMs, signal }, async (left) => {
      const response = await transport.stream(method, signal, left, headers, requests, values);
      const messages = response.message[Symbol.asyncIterator]();
      // A bidirectional stream may send no response until the caller sends more.
      const first = isRepeatable ? await messages.next() : undefined;
      return { ...response, message: sealed(messages, first) };
    });
  }

  #transport({ parent }: DescMethod): Transport {
    const service = SERVICES.find((name) => name === parent.typeName.split(".")[1]) ?? this.#route.service;
    if (service === undefined) {
      throw new Error(`every service has ${parent.typeName}; choose one, as in \`caller.at("journal")\``);
    }
    return this.#route.transports[service];
  }

  #headers(given: HeadersInit): Headers {
    const headers = new Headers(given);
    for (const [name, value] of Object.entries(this.#route.metadata)) {
      headers.append(name, encodeURIComponent(value));
    }
    return headers;
  }
}

async function repeatable<I extends DescMessage>(
  schema: I,
  input: AsyncIterable<MessageInitShape<I>>,
): Promise<AsyncIterable<MessageInitShape<I>>> {
  const requests: MessageInitShape<I>[] = [];
  for await (const request of input) {
    requests.push(withRequestId(schema, request));
  }
  return {
    [Symbol.asyncIterator]: () => createAsyncIterable(requests)[Symbol.asyncIterator](),
  };
}

async function* sealed<T extends object>(messages: AsyncIterator<T>, first?: IteratorResult<T>): AsyncGenerator<T> {
  for (let next = first ?? (await messages.next()); !next.done; next = await messages.next()) {
    yield seal(next.value);
  }
}
