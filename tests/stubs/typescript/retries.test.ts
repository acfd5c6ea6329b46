import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { test } from "node:test";
import { promisify } from "node:util";

import { Code } from "@connectrpc/connect";
import { Client, configFromEnv, refusalOf } from "@custody/client";
import { TrailService } from "@custody/client/audit/v1/trail_pb";
import { EntryService } from "@custody/client/journal/v1/entries_pb";

import { client, eventually, newChat, say, texts } from "./actions.ts";

const run = promisify(execFile);
const config = configFromEnv();

test("calls outlast a restart of the journal", async () => {
  const subject = randomUUID();
  const patient = new Client(config, { timeoutMs: 150_000, retries: 100 }).member("local", subject);
  const hasty = new Client(config, { retries: 2 }).member("local", subject);
  const [conversationId, watching] = [await newChat(patient), new AbortController()];
  await say(patient, conversationId, "before");

  await run("stop-service", ["journal"]);
  const watch = patient.stub(EntryService).watchEntries({ conversationId, afterSequence: 0n }, watching);
  const waiting = Promise.all([watch[Symbol.asyncIterator]().next(), say(patient, conversationId, "during")]);
  try {
    await assert.rejects(say(hasty, conversationId, "never"), { code: Code.Unavailable });
  } finally {
    await run("custody", ["up"]);
  }

  const [watched] = await waiting;
  watching.abort();
  assert.equal(watched.value.entries[0].content.value.text, "before");
  assert.deepEqual(await texts(patient, conversationId), ["before", "during"]);
});

test("a write whose answer was lost is made once", async (context) => {
  const journal = new URL(config.urls.journal);
  const links: [Socket, Socket][] = [];
  const relay = createServer((caller) => {
    const service = connect(Number(journal.port), journal.hostname);
    caller.on("error", () => service.destroy()).pipe(service).pipe(caller);
    links.push([caller, service]);
  }).listen(0, "127.0.0.1");
  const cut = () => links.flat().forEach((socket) => socket.destroy());
  context.after(() => {
    cut();
    relay.close();
  });
  await once(relay, "listening");
  const urls = { ...config.urls, journal: `https://${journal.hostname}:${(relay.address() as AddressInfo).port}` };
  const subject = randomUUID();
  const [relayed, direct] = [new Client({ ...config, urls }).member("local", subject), client.member("local", subject)];
  const chat = await newChat(relayed);

  links.forEach(([caller, service]) => service.unpipe(caller));
  const append = say(relayed, chat, "once");
  await eventually(() => texts(direct, chat));
  cut();

  assert.equal((await append).head, 1n);
  assert.deepEqual([await texts(direct, chat), links.length], [["once"], 2]);
});

test("a call over the rate waits as long as the service asks", async (context) => {
  async function restartAudit(settings: string) {
    mkdirSync(`${process.env.CUSTODY_DIR}/overrides`, { recursive: true });
    writeFileSync(`${process.env.CUSTODY_DIR}/overrides/audit.toml`, settings);
    await run("stop-service", ["audit"]);
    await run("custody", ["up"]);
  }
  const trail = (retries: number) => new Client(config, { retries }).member("local", "admin").stub(TrailService);
  const [hasty, patient] = [trail(0), trail(1)];
  context.after(() => restartAudit(""));
  await restartAudit("limits = { tenant_rate = 1 }");

  const burst = await Promise.all(Array.from({ length: 10 }, () => hasty.listEvents({}).catch((error) => error)));

  assert.ok(burst.some((outcome) => refusalOf(outcome)?.reason === "RATE_LIMITED"));
  assert.notEqual((await patient.listEvents({})).events.length, 0);
});

test("replaced certificates need no new client", async () => {
  copyFileSync(configFromEnv("worker").certificate, "ca.crt");
  const member = new Client({ ...config, ca: "ca.crt" }, { retries: 1 }).member("local", randomUUID());
  await assert.rejects(newChat(member), /certificate/);
  copyFileSync(config.ca, "ca.crt");
  assert.equal((await say(member, await newChat(member), "hello")).head, 1n);
});
