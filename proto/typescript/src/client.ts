// Connections to a fleet, and the callers that share them.

import { readFileSync } from "node:fs";
import { createSecureContext, type SecureContext } from "node:tls";

import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";

import { Caller, type Route } from "./caller.js";
import { type Config, forEachService, type Service } from "./config.js";
import type { ClaimToken } from "./gen/custody/journal/v1/run_pb.js";

export interface Options {
  /** How long a call with no stream may take, retries included. 30 seconds by default. */
  timeoutMs?: number;
  /** How many further tries a call gets. 6 by default. */
  retries?: number;
}

/** Connections to a fleet under one workload's certificate. Each is made when it is first used. */
export class Client {
  readonly #sessions: Record<Service, Http2SessionManager>;
  readonly #route: Omit<Route, "metadata">;

  constructor(config: Config, { timeoutMs = 30_000, retries = 6 }: Options = {}) {
    const tls = renewing(config);
    // Pings are how a quiet stream learns that its replica is gone.
    const pings = { pingIntervalMs: 30_000, pingTimeoutMs: 20_000 };
    this.#sessions = forEachService((service) => new Http2SessionManager(https(config.urls[service]), pings, tls));
    const transports = forEachService((service) =>
      createGrpcTransport({ baseUrl: config.urls[service], sessionManager: this.#sessions[service] }),
    );
    this.#route = { transports, timeoutMs, retries };
  }

  /** Acts for the person whom the platform knows as `subject`. The certificate must be a gateway's. */
  member(tenant: string, subject: string): Caller {
    return this.#caller({ "custody-tenant": tenant, "custody-member": subject });
  }

  /** Acts through a claim that was made with the same certificate. */
  claim(tenant: string, token: ClaimToken): Caller {
    return this.#caller({ "custody-tenant": tenant, "custody-claim": token.value });
  }

  /** Acts as the certificate alone: an operator, or a worker that has no claim yet. */
  workload(tenant?: string): Caller {
    return this.#caller(tenant === undefined ? {} : { "custody-tenant": tenant });
  }

  /** Drops the connections. Idle ones do not keep a process alive, and a later call connects again. */
  close(): void {
    for (const session of Object.values(this.#sessions)) {
      session.abort();
    }
  }

  #caller(metadata: Record<string, string>): Caller {
    return new Caller({ ...this.#route, metadata });
  }
}

/** Node reads these options at each connection, so a renewed certificate needs no new client. */
function renewing({ ca, certificate, key }: Config): { readonly secureContext: SecureContext } {
  const read = () =>
    createSecureContext({ ca: readFileSync(ca), cert: readFileSync(certificate), key: readFileSync(key) });
  let latest = read();
  return {
    get secureContext() {
      try {
        latest = read();
      } catch {
        // The files are being replaced, and the last good ones are used meanwhile.
      }
      return latest;
    },
  };
}

function https(url: string): string {
  if (!url.startsWith("https://")) {
    throw new Error(`${JSON.stringify(url)} is not an https:// URL`);
  }
  return url;
}
