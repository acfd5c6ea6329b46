import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { after, test } from "node:test";

import { Client, configFromEnv, refusalOf } from "@custody/client";
import { type BrokerTools, brokerTools, type ConnectionNeeded } from "@custody/client/ai";
import { ToolService } from "@custody/client/credential_broker/v1/sources_pb";
import { ClaimService } from "@custody/client/journal/v1/claims_pb";
import { ResourceKind } from "@custody/client/journal/v1/resource_pb";
import { RunService } from "@custody/client/journal/v1/runs_pb";
import { stepCountIs, streamText } from "ai";

import { eventually, newChat } from "./actions.ts";
import { custody, finish, says, scripted } from "./messages.ts";
import { connect, newTenant, startOutside } from "./outside.ts";

const outside = await startOutside();
after(outside.stop);
const DOCUMENT = `${outside.shop}/openapi.json`;

/** Has a scripted model call one tool. */
async function run(tools: BrokerTools, toolName: string, input: object = {}, toolCallId = "call_0") {
  const call = { type: "tool-call", toolCallId, toolName, input: JSON.stringify(input) };
  const model = scripted([call, finish("tool-calls")], [...says("Done."), finish()]);
  const [step] = await streamText({ model, tools, prompt: "Go.", stopWhen: stepCountIs(2) }).steps;
  return { step, offered: model.doStreamCalls[0].tools, told: model.doStreamCalls[1].prompt.at(-1).content[0].output };
}

/** Returns what the model is told. */
async function use(...call: Parameters<typeof run>): Promise<string> {
  const { type, value } = (await run(...call)).told;
  assert.equal(type, value.startsWith("Error: ") ? "error-text" : "text");
  return value;
}

async function ordersOf(item: string) {
  return (await (await fetch(`${outside.shop}/orders`)).text()).split(", ").filter((each) => each === item);
}

function shopping() {
  const tenant = newTenant();
  return { ...tenant, sourceId: tenant.addShop(DOCUMENT) };
}

test("a listing is paged, narrowed and limited, and a provider gets each schema", async () => {
  const { kim, sourceId, addShop } = shopping();
  addShop(`${DOCUMENT}?many=150`);
  const names = async (options = {}) => Object.keys(await brokerTools(kim, options));

  const everything = await names();

  assert.equal(everything.filter((name) => /^[\w-]{1,64}$/.test(name)).length, 158);
  assert.deepEqual(await names({ limit: 120 }), everything.slice(0, 120));
  assert.deepEqual(await names({ query: "sample", sourceId }), ["samples_get"]);
  const { offered } = await run(await brokerTools(kim, { sourceId }), "orders_list");
  const { description, inputSchema, strict } = offered.find(({ name }) => name === "orders_create");
  assert.match(description, /Places an order\./);
  assert.deepEqual([inputSchema.properties.body.required, strict], [["item"], false]);
});

test("a repeated write is sent once, and a reused call id is not a repeat", async () => {
  const { kim } = shopping();
  const order = async (body: object, id = "call_0", options = {}) =>
    use(await brokerTools(kim, options), "orders_create", { body }, id);
  const list = async () => use(await brokerTools(kim), "orders_list");
  assert.doesNotMatch(await list(), /pencil/);
  assert.match(await order({ item: "pencil", count: 1 }), /^Order \d+\.$/);

  assert.match(await order({ count: 1, item: "pencil" }), /^This call was already sent .* It succeeded\./);

  await order({ item: "pen" });
  await order({ item: "pencil", count: 1 }, "call_1");
  await order({ item: "pencil", count: 1 }, "call_0", { conversationId: await newChat(kim) });
  assert.match(await list(), /^pencil, pen, pencil, pencil$/);
});

test("replies are readable and bounded, and refusals go to the model", async () => {
  const tools = await brokerTools(shopping().kim, { maxCharacters: 100 });
  const expected = {
    missing: "Error: HTTP 404\nNo such order.",
    empty: "HTTP 204",
    moved: "Error: HTTP 301, Location: /elsewhere",
    binary: "[Not shown: application/octet-stream, 256 bytes]",
    latin: "café",
    long: `${"é".repeat(100)}\n[Cut off after 100 characters.]`,
  };
  for (const [kind, text] of Object.entries(expected)) {
    assert.equal(await use(tools, "samples_get", { kind }), text);
  }
  assert.match(await use(tools, "samples_get", { kind: "broken" }), /REPLY_BROKEN/);
  assert.match(await use(tools, "orders_create", { body: {} }), /^Error: ARGUMENTS_INVALID: .*item/);
  const crash = { body: { item: "crash" } };
  assert.match(await use(tools, "orders_create", crash), /^Error: HTTP 502\nBad gateway\.\n.*Do not send it again/);
  assert.match(await use(tools, "orders_create", crash, "call_1"), /^Error: OUTCOME_UNKNOWN/);
  assert.deepEqual(await ordersOf("crash"), ["crash"]);
});

test("an MCP tool asks for a connection, and then gives its content", async () => {
  const { kim, addNotes } = newTenant();
  const sourceId = await addNotes(outside.notes);
  const needs: ConnectionNeeded[] = [];
  const onConnectionNeeded = async (need: ConnectionNeeded) => `Press Connect ${needs.push(need)}.`;
  const tools = await brokerTools(kim, { onConnectionNeeded });
  const { step, told } = await run(await brokerTools(kim), "whoami");
  assert.match(told.value, /must connect their account/);
  assert.equal(step.toolResults[0].output.connectionNeeded.sourceId, sourceId);
  assert.equal(await use(tools, "notes_add", { text: "milk" }), "Error: Press Connect 1.");

  const credentialId = await connect(kim, sourceId, "kim");

  assert.equal(await use(tools, "notes_add", { text: "milk" }), "Added milk.");
  assert.deepEqual(JSON.parse(await use(tools, "notes_count")), { count: 1 });
  assert.equal(await use(tools, "draw"), "A chart.\n[Not shown: image, image/png]");
  assert.match(await use(tools, "fail"), /^Error: .*the notebook is full$/);
  await use(tools, "notes_purge");
  assert.deepEqual(
    needs.map((need) => ({ ...need, scopes: need.scopes.includes("purge") })),
    [
      { sourceId, credentialId: "", scopes: false, toolName: "notes_add" },
      { sourceId, credentialId, scopes: true, toolName: "notes_purge" },
    ],
  );
  const atWork = await connect(kim, sourceId, "kim-at-work", { account: { case: "another", value: true } });
  assert.equal(await use(await brokerTools(kim, { credentialId: atWork }), "whoami"), "kim-at-work");
});

test("a claim gets its grant's tools and credential, until it is lost", async () => {
  const { name, kim, addNotes } = newTenant();
  const credentialId = await connect(kim, await addNotes(outside.notes), "kim");
  const allowances = (await kim.stub(ToolService).searchOperations({})).operations
    .filter((operation) => ["whoami", "notes/add"].includes(operation.name))
    .map(({ id, effect }) => ({ resource: { kind: ResourceKind.OPERATION, id }, effects: [effect], credentialId }));
  const turn = await kim.stub(RunService).startTurn({ conversationId: await newChat(kim), grant: { allowances } });
  const worker = new Client(configFromEnv("worker"));
  const claimed = await worker.workload().stub(ClaimService).claimRun({ tenant: name, runId: turn.run?.id });
  const claim = worker.claim(name, claimed.claim.token);

  const tools = await brokerTools(claim);

  assert.deepEqual(Object.keys(tools).sort(), ["notes_add", "whoami"]);
  assert.equal(await use(tools, "whoami"), "kim");
  assert.equal(await use(tools, "notes_add", { text: "eggs" }), "Added eggs.");
  await claim.stub(ClaimService).completeRun({});
  const { step } = await run(tools, "whoami");
  assert.equal(refusalOf(step.content.find(({ type }) => type === "tool-error").error)?.reason, "CLAIM_LOST");
});

test("a model is told not to repeat a write whose broker died, and a source that is gone is reported", async () => {
  const { name, kim, sourceId } = shopping();
  const hasty = new Client(configFromEnv(), { retries: 0 }).member(name, "kim");
  const ordering = use(await brokerTools(hasty), "orders_create", { body: { item: "hang" } });
  await eventually(() => ordersOf("hang"));

  execFileSync("stop-service", ["credential-broker", "KILL"]);
  try {
    assert.match(await ordering, /may or may not have happened\. Do not send it again/);
  } finally {
    await fetch(DOCUMENT, { method: "DELETE" });
    custody("up");
  }

  const reported: string[][] = [];
  assert.deepEqual(await brokerTools(kim, { onUnreadable: (ids) => reported.push(ids) }), {});
  assert.deepEqual(reported, [[sourceId]]);
  const [[warning]] = await Promise.all([once(process, "warning"), brokerTools(kim)]);
  assert.equal(warning.name, "SourceUnreadable");
});
