import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";

import { type Caller, refusalOf } from "@custody/client";
import { ChatStore } from "@custody/client/ai";
import { ConversationService, ParticipantRole } from "@custody/client/journal/v1/conversations_pb";
import { EntryService } from "@custody/client/journal/v1/entries_pb";
import {
  convertToModelMessages,
  generateId,
  jsonSchema,
  type LanguageModel,
  streamText,
  tool,
  toUIMessageStream,
  type UIMessage,
  type UIMessageChunk,
} from "ai";

import { client } from "./actions.ts";
import { dump, entries, finish, KEY, load, person, question, room, says, scripted } from "./messages.ts";

const plain = <T>(value: T): T => JSON.parse(JSON.stringify(value));

/** Opens a watch. `until` reads it until the answer so far passes a check. */
async function watch(caller: Caller, conversationId: string, signal: AbortSignal) {
  const stream = caller.stub(EntryService).watchEntries({ conversationId, partialAnswers: true }, { signal });
  const responses = stream[Symbol.asyncIterator]();
  await responses.next();
  const seen = { text: "", externalId: "", ended: false };
  return async function until(check: (answer: typeof seen) => boolean) {
    while (!check(seen)) {
      for (const { text, restarts, externalId, ended } of (await responses.next()).value.partialAnswers) {
        Object.assign(seen, { text: (restarts ? "" : seen.text) + text, externalId, ended });
      }
    }
    return seen;
  };
}

/** An answer that the test writes by hand. */
function writing(chats: ChatStore, id: string, onError?: (error: unknown) => void) {
  const { readable, writable } = new TransformStream<UIMessageChunk, UIMessageChunk>();
  const [writer, read] = [writable.getWriter(), Array.fromAsync(chats.broadcast(id, readable, onError))];
  return { writer, read, say: (delta: string) => writer.write({ type: "text-delta", id: "t", delta }) };
}

test("a tool's approval survives a reload, and the model gets its signed thinking back", async () => {
  const { id, kim, lee } = await room(ParticipantRole.VIEWER);
  const paid: unknown[] = [];
  const pay = tool({ inputSchema: jsonSchema({ type: "object" }), execute: (input) => `receipt-${paid.push(input)}` });
  async function route(model: LanguageModel, messages: UIMessage[]) {
    const chats = new ChatStore(client.member("local", kim.subject));
    const settings = {
      tools: { pay },
      toolApproval: { pay: "user-approval" },
      experimental_toolApprovalSecret: "test",
    } as const;
    const result = streamText({ model, messages: await convertToModelMessages(messages), ...settings });
    let finished: UIMessage[] = [];
    const stream = toUIMessageStream({
      stream: result.stream,
      originalMessages: messages,
      generateMessageId: generateId,
      messageMetadata: () => ({ model: "mock" }),
      onFinish: async ({ messages }) => void (await chats.save(id, (finished = messages))),
    });
    await Array.fromAsync(chats.broadcast(id, stream));
    return plain(finished);
  }
  const providerMetadata = { anthropic: { signature: "RXFRQkNrZ0lBUkFC" } };
  const model = scripted(
    [
      { type: "reasoning-start", id: "r" },
      { type: "reasoning-delta", id: "r", delta: "The bill is due." },
      { type: "reasoning-end", id: "r", providerMetadata },
      { type: "tool-call", toolCallId: "c", toolName: "pay", input: '{"payee":"the plumber"}' },
      finish("tool-calls"),
    ],
    [...says("Paid."), finish()],
  );

  const asked = await route(model, [question("q", "Pay the bill")]);
  const reloaded = await load(kim, id);
  assert.deepEqual(reloaded, asked);
  const part = reloaded[1].parts.find((part) => part.type === "tool-pay");
  assert.ok(part && "approval" in part && part.state === "approval-requested" && part.approval.signature);
  assert.deepEqual(paid, []);

  Object.assign(part, { state: "approval-responded", approval: { ...part.approval, approved: true } });
  const done = await route(model, reloaded);

  assert.deepEqual(paid, [{ payee: "the plumber" }]);
  const thinking = { type: "reasoning", text: "The bill is due.", providerOptions: providerMetadata };
  assert.deepEqual(model.doStreamCalls[1].prompt[1].content[0], thinking);
  assert.deepEqual(await load(kim, id), done);
  assert.deepEqual(
    (await entries(kim.caller, id)).map((entry) => entry.externalId),
    ["q", done[1].id, done[1].id],
  );
  assert.deepEqual((await load(lee, id))[1].parts.at(-1), { type: "text", text: "Paid.", state: "done" });
  assert.match(await dump(kim.caller, id), /plumber.*receipt-1/);
  assert.doesNotMatch(await dump(lee.caller, id), /plumber|receipt|is due/);
});

test("the room watches an answer's text, redacted, before it ends", async ({ signal }) => {
  const { id, kim, lee } = await room();
  const until = await watch(lee.caller, id, signal);
  const { writer, read, say } = writing(kim.chats, id);
  await writer.write({ type: "start", messageId: "a" });
  await writer.write({ type: "reasoning-delta", id: "r", delta: "hidden" });
  const opening = "It will be sunny all week.\n".repeat(40);
  await say(opening);
  assert.equal((await until(({ text }) => text.includes("sunny"))).ended, false);

  await writer.write({ type: "text-start", id: "t" });
  await say(`Use ${KEY.slice(0, 9)}`);
  await say(KEY.slice(9));
  await writer.close();

  const text = `${opening}\nUse [REDACTED:secret]`;
  assert.deepEqual(await until(({ ended }) => ended), { text, externalId: "a", ended: true });
  assert.equal((await read).length, 6);
});

test("an answer goes on when its writer loses the room", async ({ signal }) => {
  const { id, kim, lee } = await room();
  const until = await watch(kim.caller, id, signal);
  let failure: unknown;
  const { writer, read, say } = writing(lee.chats, id, (error) => (failure = error));
  await say("It will be sunny all week.\n".repeat(40));
  await until(({ text }) => text !== "");
  await kim.caller.stub(ConversationService).unshareConversation({ conversationId: id, subject: lee.subject });
  let count = 1;
  for (; failure === undefined && count < 600; count++) {
    await say("More.\n");
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
  await say("The end.");
  await writer.close();

  assert.equal(refusalOf(failure)?.reason, "CONVERSATION_NOT_FOUND");
  assert.equal((await read).length, count + 1);
});

test("an answer that fails ends for its watchers too", async ({ signal }) => {
  const { id, kim, lee } = await room();
  const until = await watch(lee.caller, id, signal);
  const { writer, read, say } = writing(kim.chats, id);
  await say("It will be sunny all week.\n".repeat(40));
  await until(({ text }) => text !== "");
  await Promise.all([writer.abort(new Error("the model failed")), assert.rejects(read, /the model failed/)]);
  await until(({ ended }) => ended);
});

test("the docs' route answers, and its chat loads", async () => {
  const page = readFileSync(`${process.env.CUSTODY_SOURCE}/docs/adapters.md`, "utf8");
  writeFileSync("route.ts", /^## The AI SDK's messages$.*?^```ts\n(.*?)^```$/ms.exec(page)?.[1] ?? "");
  const { answer, initialMessages } = await import(`${process.cwd()}/route.ts`);
  const { caller } = person();
  const body = JSON.stringify({ id: "chat", messages: [question("q")] });

  const model = scripted([...says("In ", "March."), finish()]);
  const response = await answer(caller, model, new Request("http://127.0.0.1/", { method: "POST", body }));

  assert.match(await response.text(), /March/);
  const [asked, answered] = await initialMessages(caller, "chat");
  assert.deepEqual([asked, answered.parts.at(-1)], [question("q"), { type: "text", text: "In March.", state: "done" }]);
});
