import assert from "node:assert/strict";
import { randomBytes, randomUUID } from "node:crypto";
import { test } from "node:test";

import { createOpenAI } from "@ai-sdk/openai";
import { Client, configFromEnv } from "@custody/client";
import { RetentionService } from "@custody/client/journal/v1/retention_pb";
import { convertToModelMessages, generateText, type UIMessage } from "ai";

import { eventually } from "./actions.ts";
import { custody, dump, KEY, load, message, person, question, retract, room } from "./messages.ts";

const start = { type: "step-start" };
const call = { type: "tool-weather", toolCallId: "call_1", state: "output-available", input: {}, output: "sunny" };
const cipher = `gAAAA${randomBytes(900).toString("base64url")}`;
const openai = (fields: object) => ({ openai: fields });

function reasoned(thought: string) {
  const search = { ...call, type: "tool-web_search", toolCallId: "ws_1", providerExecuted: true };
  return message(
    "a",
    "assistant",
    start,
    {
      type: "reasoning",
      text: "First,",
      providerMetadata: openai({ itemId: "rs_1", reasoningEncryptedContent: null }),
    },
    {
      type: "reasoning",
      text: thought,
      providerMetadata: openai({ itemId: "rs_1", reasoningEncryptedContent: cipher }),
    },
    search,
    { type: "text", text: "Looking.", providerMetadata: openai({ itemId: "msg_1", phase: "commentary" }) },
    { ...call, callProviderMetadata: openai({ itemId: "fc_1" }) },
    start,
    {
      type: "reasoning",
      text: "Done.",
      providerMetadata: openai({ itemId: "rs_2", reasoningEncryptedContent: cipher }),
    },
    { type: "text", text: "Sunny.", providerMetadata: openai({ itemId: "msg_2" }) },
  );
}

const firstStepAlone = [
  start,
  { type: "text", text: "Looking.", providerMetadata: openai({ phase: "commentary" }) },
  call,
];
const withoutReasoning = message("a", "assistant", ...firstStepAlone, start, { type: "text", text: "Sunny." });

/** The ids of stored items that OpenAI's provider would send. Its `fetch` goes nowhere. */
async function itemIds(messages: UIMessage[]) {
  let body = "";
  async function fetch(_: unknown, init?: RequestInit) {
    body = String(init?.body);
    return Response.json({
      id: "r",
      created_at: 1,
      model: "gpt-5",
      output: [],
      usage: { input_tokens: 1, output_tokens: 1 },
    });
  }
  const model = createOpenAI({ apiKey: "unused", baseURL: "http://127.0.0.1", fetch })("gpt-5");
  await generateText({ model, messages: await convertToModelMessages(messages), maxRetries: 0 });
  return (JSON.parse(body).input as { id?: string }[]).flatMap(({ id }) => id ?? []);
}

async function personUnder(policy: object) {
  const tenant = randomUUID();
  custody("tenant", "create", tenant, "--admin", "admin");
  const retention = new Client(configFromEnv("operator")).workload(tenant).stub(RetentionService);
  await retention.updateRetentionPolicy({ policy });
  return person(tenant);
}

test("reasoning comes back exactly, and OpenAI gets its items", async () => {
  const [kim, messages] = [person(), [question("q"), reasoned("ask the tool.")]];
  await kim.chats.save("chat", messages);
  const loaded = await load(kim, "chat");
  assert.deepEqual(loaded, messages);
  assert.deepEqual(
    (await itemIds(loaded)).filter((id) => id !== "fc_1"),
    ["rs_1", "ws_1", "msg_1", "rs_2", "msg_2"],
  );
});

test("reasoning that holds a credential is dropped with what depends on it, and the caller is told", async () => {
  const [kim, messages] = [person(), [question("q"), reasoned(`use ${KEY}`)]];
  const { dropped } = await kim.chats.save("chat", messages);
  assert.deepEqual(dropped, [{ messageId: "a", what: "reasoning", cause: "needs-redaction" }]);

  const loaded = await load(kim, "chat");
  assert.deepEqual(loaded[1].parts, [...firstStepAlone, ...messages[1].parts.slice(6)]);
  assert.deepEqual(await itemIds(loaded), ["rs_2", "msg_2"]);
  for (const again of [messages, loaded]) {
    assert.deepEqual((await kim.chats.save("chat", again)).appended, []);
  }
});

test("a signature goes with the thought that it signs", async () => {
  const kim = person();
  const signed = { ...call, callProviderMetadata: { google: { thoughtSignature: cipher } } };
  await kim.chats.save("chat", [message("a", "assistant", { type: "reasoning", text: `use ${KEY}` }, signed)]);
  assert.deepEqual(await load(kim, "chat"), [message("a", "assistant", call)]);
});

test("a tenant that refuses blocks keeps the rest", async () => {
  const kim = await personUnder({ refusesProviderBlocks: true });
  const { dropped } = await kim.chats.save("chat", [question("q"), reasoned("think")]);
  assert.deepEqual(
    dropped.map(({ cause }) => cause),
    ["tenant-refuses", "tenant-refuses"],
  );
  const loaded = await load(kim, "chat");
  assert.deepEqual(loaded[1], withoutReasoning);
  assert.deepEqual(await itemIds(loaded), []);
});

test("expired reasoning is left out", async () => {
  const kim = await personUnder({ providerBlocks: { seconds: 1n } });
  assert.deepEqual((await kim.chats.save("chat", [reasoned("think")])).dropped, []);
  const hasExpired = ({ parts }: UIMessage) => parts.every(({ type }) => type !== "reasoning");
  assert.deepEqual(await eventually(async () => (await load(kim, "chat")).filter(hasExpired)), [withoutReasoning]);
});

test("reasoning goes with an earlier question, and a stale browser cannot bring it back", async () => {
  const [kim, first] = [person(), reasoned("think")];
  const { conversationId } = await kim.chats.save("chat", [question("q"), first, question("later")]);
  await retract(kim.caller, conversationId, 3n);
  assert.deepEqual(await load(kim, "chat"), [question("q"), first]);

  await retract(kim.caller, conversationId, 1n);
  const more = [start, { type: "text", text: "More." }];
  await kim.chats.save("chat", [question("q"), message("a", "assistant", ...first.parts, ...more)]);
  assert.deepEqual(await load(kim, "chat"), [message("a", "assistant", ...withoutReasoning.parts, ...more)]);
});

test("reasoning that is too large for a block is dropped", async () => {
  const kim = person();
  const { dropped } = await kim.chats.save("chat", [reasoned("on and ".repeat(400_000))]);
  assert.deepEqual(dropped, [{ messageId: "a", what: "reasoning", cause: "too-large" }]);
});

test("reasoning about a question that was retracted while the model answered is not stored", async () => {
  const kim = person();
  const { conversationId } = await kim.chats.save("chat", [question("q")]);
  await retract(kim.caller, conversationId, 1n);

  const { dropped } = await kim.chats.save("chat", [question("q"), reasoned("they asked q")]);
  assert.deepEqual(
    dropped.map(({ what, cause }) => `${what} ${cause}`),
    ["message withdrawn", "reasoning withdrawn", "reasoning withdrawn"],
  );
  assert.deepEqual(await load(kim, "chat"), [withoutReasoning]);
});

test("a subagent's reasoning comes back exactly, and is in no entry", async () => {
  const { id, kim, lee } = await room();
  const inner = reasoned("a subagent's thought");
  const parts = [
    { type: "reasoning", text: "Delegate." },
    { ...call, output: inner },
    { type: "data-agent", data: inner },
  ];
  const messages = [message("outer", "assistant", ...parts)];
  await kim.chats.save(id, messages);

  assert.deepEqual(await load(kim, id), messages);
  assert.deepEqual((await kim.chats.save(id, messages)).appended, []);
  assert.doesNotMatch(await dump(kim.caller, id), /subagent's thought|gAAAA/);
  const shown = await load(lee, id);
  assert.deepEqual(shown[0].parts, [{ type: "data-agent", data: withoutReasoning }]);
  assert.deepEqual((await lee.chats.save(id, shown)).dropped, []);
});
