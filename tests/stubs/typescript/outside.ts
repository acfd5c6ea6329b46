// Starts the servers of `../python/outside`, and sets up tenants that use them.

import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createInterface } from "node:readline";

import type { Caller } from "@custody/client";
import { ConnectionService } from "@custody/client/credential_broker/v1/connections_pb";

import { client } from "./actions.ts";
import { custody } from "./messages.ts";

export async function startOutside() {
  const servers = spawn("python", ["-m", "outside"], { cwd: "../python", stdio: ["pipe", "pipe", "inherit"] });
  const [line] = await once(createInterface(servers.stdout), "line");
  const urls: { origins: string[]; shop: string; notes: string } = JSON.parse(line);
  custody("up", ...urls.origins.map((origin) => `--allow=${origin}`));
  return { ...urls, stop: () => servers.stdin.end() };
}

/** Connects an account, as a gateway and its member's browser would. Nothing follows the redirect. */
export async function connect(member: Caller, sourceId: string, user: string, fields = {}) {
  const connections = member.stub(ConnectionService);
  const redirectUri = "http://127.0.0.1/callback";
  const { authorizationUrl } = await connections.startConnection({ sourceId, redirectUri, ...fields });
  const page = await fetch(authorizationUrl, { headers: { "x-user": user }, redirect: "manual" });
  const { state, code, iss } = Object.fromEntries(new URL(page.headers.get("location") ?? "").searchParams);
  const { credential } = await connections.finishConnection({ state, code: { value: code }, issuer: iss });
  return credential?.id ?? "";
}

export function newTenant() {
  const name = `t-${randomUUID()}`;
  custody("tenant", "create", name, "--admin", "admin");
  const source = (...words: string[]) => custody("--tenant", name, "source", ...words);
  return {
    name,
    kim: client.member(name, "kim"),
    addShop(url: string) {
      const id = source("add", url);
      source("approve", id, "--all");
      return id;
    },
    async addNotes(url: string) {
      const id = source("add", "--mcp", url);
      await connect(client.member(name, "admin"), id, "admin");
      source("refresh", id);
      source("approve", id, "whoami", "notes/count", "draw", "--effect", "read");
      source("approve", id, "notes/add", "notes/purge", "fail");
      return id;
    },
  };
}
