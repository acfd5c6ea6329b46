import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, globSync, readFileSync } from "node:fs";
import { test } from "node:test";

import { Code, ConnectError } from "@connectrpc/connect";
import { type Caller, Client, configFromEnv, refusalOf, secretText } from "@custody/client";
import { TrailService } from "@custody/client/audit/v1/trail_pb";
import { DiagnosticsService } from "@custody/client/common/v1/diagnostics_pb";
import { BindingService } from "@custody/client/credential_broker/v1/bindings_pb";
import { SecretKind } from "@custody/client/credential_broker/v1/secret_pb";
import { ConversationService } from "@custody/client/journal/v1/conversations_pb";
import { SearchService } from "@custody/client/retrieval/v1/search_pb";
import { SnapshotService } from "@custody/client/sandbox_snapshot/v1/snapshots_pb";

import { client, eventually, newChat, newMember, say, texts } from "./actions.ts";

const operator = new Client(configFromEnv("operator")).workload();

test("the installed package has types for every public proto and no other", () => {
  const protos = globSync("**/*.proto", { cwd: `${process.env.CUSTODY_SOURCE}/proto/custody` });
  const isTyped = (name: string) => existsSync(new URL(import.meta.resolve(name).replace(/js$/, "d.ts")));
  const typed = protos.filter((proto) => isTyped(`@custody/client/${proto.replace(".proto", "_pb")}`));
  const wanted = protos.filter((proto) => !proto.startsWith("fleet/"));
  assert.ok(isTyped("@custody/client"));
  assert.ok(wanted.length > 0 && wanted.length < protos.length);
  assert.deepEqual(typed, wanted);
});

test("the journal keeps a message and retrieval finds it", async () => {
  const member = newMember();
  const conversationId = await newChat(member);
  await say(member, conversationId, "the launch moved to March");
  await member.stub(SearchService).waitUntilSearchable({ conversationId });
  const { hits } = await member.stub(SearchService).search({ query: "launch" });
  assert.deepEqual(hits.map((hit) => hit.text), ["the launch moved to March"]);
});

test("a snapshot streams in and a file streams out", async () => {
  const member = newMember();
  const [conversationId, snapshots] = [await newChat(member), member.stub(SnapshotService)];
  async function* archive() {
    yield { header: { conversationId } };
    yield { data: execFileSync("tar", ["-c", "package.json"]) };
  }
  await snapshots.importArchive(archive());
  const read = snapshots.readFile({ snapshot: { conversationId }, path: Buffer.from("package.json") });
  assert.deepEqual(Buffer.concat(await Array.fromAsync(read, ({ data }) => data)), readFileSync("package.json"));
});

test("the broker takes a wrapped secret", async () => {
  await operator.stub(BindingService).putBinding({
    tenant: "local",
    binding: { name: "typescript", destination: "https://api.example.com" },
    secret: { kind: { case: "bearer", value: secretText("a-providers-key") } },
  });
  const { bindings } = await newMember().stub(BindingService).listBindings({});
  assert.equal(bindings.find(({ name }) => name === "typescript")?.kind, SecretKind.BEARER);
});

test("the trail has a new chat", async () => {
  const [resourceId, trail] = [await newChat(newMember()), client.member("local", "admin").stub(TrailService)];
  const events = await eventually(async () => (await trail.listEvents({ resourceId })).events);
  assert.deepEqual(events.map((event) => event.resourceId), [resourceId]);
});

test("a common RPC goes to the chosen service", async () => {
  async function countsMembers(caller: Caller) {
    const { counts } = await caller.stub(DiagnosticsService).countRecords({ tenant: "local" });
    return counts.some(({ name }) => name === "members");
  }
  assert.equal(await countsMembers(operator.at("journal")), true);
  assert.equal(await countsMembers(operator.at("audit")), false);
  await assert.rejects(countsMembers(operator), /choose one/);
});

test("a subject arrives as it was given", async () => {
  for (const name of ["a%41b", "zoë 山田", "a+b/c@d, e"]) {
    const member = client.member("local", name);
    const listed = await member.stub(ConversationService).listParticipants({ conversationId: await newChat(member) });
    assert.deepEqual(listed.participants.map(({ subject }) => subject), [name]);
  }
});

test("a refusal has its code, reason and metadata", async () => {
  const member = newMember();
  const chat = await newChat(member);
  await say(member, chat, "first");
  const error = await say(member, chat, "late", { expectedHead: 0n }).catch((error) => error);
  assert.equal(ConnectError.from(error).code, Code.Aborted);
  assert.deepEqual(refusalOf(error), { reason: "HEAD_MOVED", metadata: { head: "1" } });
});

test("a message sent twice is two requests unless it has an id", async () => {
  const member = newMember();
  const chat = await newChat(member);
  for (const requestId of ["", "", "mine", "mine"]) {
    await say(member, chat, requestId ? "once" : "twice", { requestId });
  }
  assert.deepEqual(await texts(member, chat), ["twice", "twice", "once"]);
});

test("a URL without TLS is refused", () => {
  const config = configFromEnv();
  assert.throws(() => new Client({ ...config, urls: { ...config.urls, audit: "http://127.0.0.1" } }), /not an https/);
});
