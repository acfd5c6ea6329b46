import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { test } from "node:test";

import { Client, configFromEnv } from "@custody/client";
import { ChatStore } from "@custody/client/ai";
import { ClaimService } from "@custody/client/journal/v1/claims_pb";
import { AssistantProfile, ConversationService, ParticipantRole } from "@custody/client/journal/v1/conversations_pb";
import { EntryService } from "@custody/client/journal/v1/entries_pb";
import { MessageRole } from "@custody/client/journal/v1/entry_pb";
import { LibraryService } from "@custody/client/journal/v1/library_pb";
import { Effect, ResourceKind } from "@custody/client/journal/v1/resource_pb";
import { RunService } from "@custody/client/journal/v1/runs_pb";
import { SearchService } from "@custody/client/retrieval/v1/search_pb";
import { validateUIMessages } from "ai";

import { say } from "./actions.ts";
import { answer, dump, entries, load, message, person, question, room } from "./messages.ts";

function picture(bytes = 100) {
  return {
    type: "file",
    mediaType: "image/png",
    url: `data:image/png;base64,${randomBytes(bytes).toString("base64")}`,
  };
}

const providerMetadata = { openai: { itemId: "own-item", phase: "own-phase" } };
const approval = { id: "own-approval", signature: randomBytes(32).toString("base64url") };
const input = { zebra: "own-input", apple: 1 };
const tools = [{ type: "tool-weather" }, { type: "dynamic-tool", toolName: "own-tool" }].flatMap((kind) =>
  [
    { state: "input-streaming", rawInput: '{"zebra": "own-' },
    { state: "input-available", input, callProviderMetadata: providerMetadata },
    { state: "approval-requested", input, approval },
    { state: "approval-responded", input, approval: { ...approval, approved: true, reason: "own-reason" } },
    { state: "output-available", input, output: ["own-output", null], providerExecuted: true, preliminary: true },
    { state: "output-error", input, errorText: "own-error", resultProviderMetadata: providerMetadata },
    { state: "output-denied", input, approval: { ...approval, approved: false } },
  ].map((state) => ({ ...kind, toolCallId: `${kind.type}-${state.state}`, ...state })),
);
const source = { type: "source", sourceType: "url", id: "c1", url: "https://example.com/cited", title: "Cited" };
const citation = { source, startIndex: 0, endIndex: 5, citedText: "quoted words" };
const shown = [
  { type: "step-start" },
  { type: "source-url", sourceId: "s1", url: "https://example.com/a", title: "A page" },
  { type: "source-url", sourceId: "s2", url: "https://example.com/b", title: "" },
  { type: "source-document", sourceId: "s3", mediaType: "application/pdf", title: "A paper", filename: "a.pdf" },
  { type: "file", mediaType: "image/png", url: "https://example.com/a.png", filename: "a.png" },
  { type: "file", mediaType: "text/plain", url: `data:text/plain;charset=utf-8,${encodeURIComponent("é, 1%")}` },
  { type: "data-chart", id: "d1", data: { points: [1, 2.5, null] } },
  { type: "data-nothing", data: null },
  { type: "text", text: "" },
  { type: "steering-message", id: "m1", parts: [{ type: "text", text: "shorter, please" }, picture()] },
];
const text = { type: "text", text: "Sunny all week \u0000 ☀", state: "done" };
const everything = [
  message("s", "system", { type: "text", text: "Be brief." }),
  { ...message("q", "user", picture(), { type: "text", text: "What now?" }), metadata: { sentAt: 5, tags: ["a"] } },
  message(
    "a",
    "assistant",
    ...shown,
    {
      type: "reasoning",
      id: "r",
      text: "hidden-thought",
      state: "done",
      providerMetadata: { anthropic: { signature: "hiddenSig==" } },
    },
    { ...picture(), type: "reasoning-file" },
    { type: "custom", kind: "openai.compaction", providerMetadata: { openai: { encryptedContent: "hiddenCipher" } } },
    ...tools,
    { ...text, providerMetadata, citations: [{ ...citation, source: { ...source, providerMetadata } }] },
    { type: "text", text: "Signed.", providerMetadata: { google: { thoughtSignature: "hiddenThought" } } },
  ),
];

test("every kind of part comes back to its author, and is known when it comes again", async () => {
  const kim = person();
  const saved = await kim.chats.save("any id / at all", everything);
  assert.deepEqual([saved.appended, saved.dropped], [["s", "q", "a"], []]);

  const loaded = await load(kim, "any id / at all");
  assert.deepEqual(loaded, everything);
  assert.ok(JSON.stringify(loaded).includes(JSON.stringify(input)), "a prompt cache needs the keys in their order");
  for (const again of [everything, await validateUIMessages({ messages: loaded })]) {
    assert.deepEqual(await kim.chats.save(saved.conversationId, again), { ...saved, appended: [] });
  }
  assert.deepEqual(await person().chats.load("any id / at all"), []);
  assert.deepEqual(await person().chats.load(saved.conversationId), []);
});

test("a viewer gets text, files, sources and data, and nothing of the author's own", async () => {
  const { id, kim, lee } = await room(ParticipantRole.VIEWER);
  await kim.chats.save(id, everything);

  const seen = message(
    "a",
    "assistant",
    ...shown,
    { ...text, citations: [citation] },
    { type: "text", text: "Signed." },
  );
  assert.deepEqual(await load(lee, id), [...everything.slice(0, 2), seen]);
  assert.match(await dump(kim.caller, id), /own-output/);
  assert.doesNotMatch(await dump(lee.caller, id), /own-|hidden/);
  assert.doesNotMatch(await dump(kim.caller, id), /hidden/);
});

test("sources are citations, and each text is in one part", async () => {
  const { id, kim } = await room();
  await kim.chats.save(id, everything);
  const { content } = (await entries(kim.caller, id))[2];
  assert.equal(content.case, "message");
  assert.deepEqual(
    content.value.citations.map(({ title, uri, quote }) => [title, uri, quote]),
    [
      ["A page", "https://example.com/a", ""],
      ["", "https://example.com/b", ""],
      ["A paper", "", ""],
      ["Cited", "https://example.com/cited", "quoted words"],
    ],
  );
  assert.equal(
    content.value.parts.filter((part) => part.content.case !== "file" && JSON.stringify(part).includes("Sunny")).length,
    1,
  );
});

test("unknown parts and fields come back to their author alone", async () => {
  const { id, kim, lee } = await room();
  const parts = [
    { type: "hologram", depth: 3 },
    { type: "text", text: "Look.", colour: "red" },
  ];
  const messages = [{ ...message("a", "assistant", ...parts), createdAt: "today" }];
  await kim.chats.save(id, messages);
  assert.deepEqual(await kim.chats.load(id), messages);
  assert.deepEqual(await load(lee, id), [answer("a", "Look.")]);
});

test("a picture of 6 MB is uploaded once, the room sees it, and search finds its question", async () => {
  const { id, kim, lee } = await room();
  const file = { ...picture(6_000_000), filename: "heron.png" };
  await kim.chats.save(id, [message("q", "user", file, { type: "text", text: "which bird" })]);
  const edited = [message("q", "user", file, { type: "text", text: "is this a heron" })];
  await kim.chats.save(id, edited);

  assert.deepEqual(await load(lee, id), edited);
  const { items } = await kim.caller.stub(LibraryService).listItems({});
  assert.deepEqual(
    items.map(({ title, kind }) => [title, kind]),
    [["heron.png", ResourceKind.ARTIFACT]],
  );
  await lee.caller.stub(SearchService).waitUntilSearchable({ conversationId: id });
  const { hits } = await lee.caller.stub(SearchService).search({ query: "heron" });
  assert.ok(hits.some((hit) => hit.text.includes("is this a heron")));
});

test("a deleted file is left out, and does not come back", async () => {
  const kim = person();
  const file = picture();
  const messages = [message("q", "user", file, { type: "text", text: "q" }), answer("a")];
  await kim.chats.save("chat", messages);
  const library = kim.caller.stub(LibraryService);
  await library.deleteItem({ itemId: (await library.listItems({})).items[0].id });

  const loaded = await load(kim, "chat");
  assert.deepEqual(loaded, [question("q"), answer("a")]);
  assert.deepEqual((await kim.chats.save("chat", loaded)).appended, []);
  assert.deepEqual((await kim.chats.save("chat", messages)).appended, []);
  const { dropped } = await kim.chats.save("chat", [message("q", "user", file, { type: "text", text: "edited" })]);
  assert.deepEqual(dropped, [{ messageId: "q", what: "file", cause: "withdrawn" }]);
  assert.deepEqual((await library.listItems({})).items, []);
});

test("a viewer's save is refused, and leaves no file", async () => {
  const { id, lee } = await room(ParticipantRole.VIEWER);
  await assert.rejects(lee.chats.save(id, [message("q", "user", picture())]), /permission_denied/);
  assert.deepEqual((await lee.caller.stub(LibraryService).listItems({})).items, []);
});

test("a General room keeps the rest of a list that has a picture and a system message", async () => {
  const kim = person();
  await kim.caller
    .stub(ConversationService)
    .createConversation({ externalId: "web", profile: AssistantProfile.GENERAL });
  const messages = [everything[0], message("q", "user", picture(), { type: "text", text: "q" })];
  assert.deepEqual((await kim.chats.save("web", messages)).dropped, [
    { messageId: "s", what: "message", cause: "not-allowed" },
    { messageId: "q", what: "file", cause: "not-allowed" },
  ]);
  assert.deepEqual(await load(kim, "web"), [question("q")]);
  assert.deepEqual((await kim.chats.save("web", messages)).appended, []);
});

for (const mayUpload of [true, false]) {
  test(`a claim that may ${mayUpload ? "" : "not "}write to the Library saves its answer`, async () => {
    const [{ id, kim }, worker] = [await room(), new Client(configFromEnv("worker"))];
    await kim.chats.save(id, everything);
    const allowances = [
      { resource: { kind: ResourceKind.CONVERSATION, id }, effects: [Effect.READ, Effect.WRITE] },
      ...(mayUpload ? [{ resource: { kind: ResourceKind.LIBRARY }, effects: [Effect.WRITE] }] : []),
    ];
    const { run } = await kim.caller.stub(RunService).startTurn({ conversationId: id, grant: { allowances } });
    const { claim } = await worker.workload().stub(ClaimService).claimRun({ tenant: "local", runId: run?.id });
    assert.ok(claim?.token);
    const chats = new ChatStore(worker.claim("local", claim.token));
    assert.deepEqual(await load({ chats }, id), everything);

    const [thought, file] = [{ type: "reasoning", text: "Draw it." }, picture()];
    const { appended, dropped } = await chats.save(id, [...everything, message("b", "assistant", thought, file)]);

    assert.deepEqual(appended, ["b"]);
    assert.deepEqual(dropped, mayUpload ? [] : [{ messageId: "b", what: "file", cause: "not-allowed" }]);
    assert.deepEqual((await load(kim, id)).at(-1)?.parts, mayUpload ? [thought, file] : [thought]);
  });
}

test("a claim that may only read loads the chat without its reasoning", async () => {
  const [{ id, kim }, worker, file] = [await room(), new Client(configFromEnv("worker")), picture()];
  await kim.chats.save(id, [message("a", "assistant", { type: "reasoning", text: "Draw it." }, file)]);
  const allowances = [{ resource: { kind: ResourceKind.CONVERSATION, id }, effects: [Effect.READ] }];
  const { run } = await kim.caller.stub(RunService).startTurn({ conversationId: id, grant: { allowances } });
  const { claim } = await worker.workload().stub(ClaimService).claimRun({ tenant: "local", runId: run?.id });
  assert.ok(claim?.token);

  const chats = new ChatStore(worker.claim("local", claim.token));
  assert.deepEqual(await load({ chats }, id), [message("a", "assistant", file)]);
});

test("a message that another client wrote loads, and is not stored again", async () => {
  const { id, kim } = await room();
  const {
    entries: [plain],
  } = await say(kim.caller, id, "from the command line");
  const loaded = await load(kim, id);
  assert.deepEqual(loaded, [question(plain.id, "from the command line")]);
  assert.deepEqual((await kim.chats.save(id, [...loaded, answer("a")])).appended, ["a"]);
});

test("another participant's layout cannot add a tool's part, replace a message or break a load", async () => {
  const { id, kim, lee } = await room();
  await kim.chats.save(id, [question("q")]);
  const slots = [tools[3], 7, { type: "text", state: "odd", providerMetadata }, { type: "file" }];
  const hex = createHash("sha256").update("q").digest("hex");
  const replaces = [Array.from(hex, (digit) => "abcdefghijklmnop"[parseInt(digit, 16)]).join("")];
  const json = JSON.stringify({ parts: slots.slice(1).concat(slots[0]), replaces });
  const parts = [
    { content: { case: "text" as const, value: "mine" } },
    { content: { case: "data" as const, value: { type: "ai-sdk.layout", json } } },
  ];
  const content = { case: "message" as const, value: { role: MessageRole.ASSISTANT, parts } };
  const appended = await lee.caller
    .stub(EntryService)
    .appendEntries({ conversationId: id, entries: [{ externalId: "q", content }] });

  assert.deepEqual(await load(kim, id), [question("q"), answer(appended.entries[0].id, "mine")]);
});
