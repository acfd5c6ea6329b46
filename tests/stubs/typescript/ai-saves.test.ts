import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import { ChatStore } from "@custody/client/ai";
import { ConversationService, ParticipantRole } from "@custody/client/journal/v1/conversations_pb";
import { EntryService } from "@custody/client/journal/v1/entries_pb";
import { StateService } from "@custody/client/journal/v1/state_pb";

import { client, say } from "./actions.ts";
import { answer, custody, dump, entries, KEY, load, message, person, question, retract, room } from "./messages.ts";

const turn = (name: string) => [question(`${name}?`), answer(`${name}!`)];
const [one, two, three] = [turn("one"), turn("two"), turn("three")];

test("an edit and a regenerated answer are branches, and an old save changes nothing", async () => {
  const { id, kim } = await room();
  await kim.chats.save(id, [...one, ...two]);
  const regenerated = [...one, two[0], answer("again")];
  await kim.chats.save(id, regenerated);
  assert.deepEqual(await load(kim, id), regenerated);
  const edited = [question("one?", "edited"), answer("anew")];
  await kim.chats.save(id, edited);

  assert.deepEqual((await kim.chats.save(id, regenerated)).appended, []);
  assert.deepEqual(await load(kim, id), edited);
  for (const [branchSequence, list] of [
    [4n, [...one, ...two]],
    [5n, regenerated],
    [0n, edited],
  ] as const) {
    const context = await kim.caller.stub(EntryService).readContext({ conversationId: id, branchSequence });
    assert.deepEqual(
      context.entries.map((entry) => entry.externalId),
      list.map(({ id }) => id),
    );
  }

  assert.deepEqual((await kim.chats.save(id, [...regenerated, ...three])).appended, ["three?", "three!"]);
  assert.deepEqual(await load(kim, id), [...regenerated, ...three]);
});

test("a change to an earlier message keeps the later ones", async () => {
  const { id, kim, lee } = await room();
  await kim.chats.save(id, [...one, ...two]);
  const changed = [one[0], { ...one[1], metadata: { starred: true } }, ...two];
  await kim.chats.save(id, changed);
  assert.deepEqual(await load(kim, id), changed);

  await lee.chats.save(id, [...(await load(lee, id)), ...three]);
  const shared = [question("one?", "edited"), ...changed.slice(1), ...three];
  assert.deepEqual((await kim.chats.save(id, shared)).appended, ["one?"]);
  assert.deepEqual(await load(lee, id), shared);
});

test("an id that comes twice is an edit, and a message needs an id", async () => {
  const kim = person();
  await kim.chats.save("chat", [...one, ...two, question("two?", "edited")]);
  assert.deepEqual(await load(kim, "chat"), [...one, question("two?", "edited")]);
  await assert.rejects(kim.chats.save("chat", [answer("")]), /generateMessageId/);
});

test("saves at once store each message once", async () => {
  const kim = person();
  const [{ conversationId }] = await Promise.all([1, 2, 3, 4].map(() => kim.chats.save("chat", [...one, ...two])));
  assert.equal((await entries(kim.caller, conversationId)).length, 4);
});

test("a chat of more than a page comes back whole", async () => {
  const kim = person();
  const messages = Array.from({ length: 520 }, (_, index) => turn(String(index))).flat();
  await kim.chats.save("chat", messages);
  assert.deepEqual(await load(kim, "chat"), messages);
  assert.deepEqual((await kim.chats.save("chat", [...messages, ...one])).appended, ["one?", "one!"]);
});

test("a message is the same redacted or not, but an edit beside its secret is new", async () => {
  const { id, kim } = await room();
  const call = {
    type: "tool-login",
    toolCallId: "c",
    state: "output-available",
    input: { password: "hunter2x" },
    output: KEY,
  };
  const link = { type: "source-url", sourceId: "s", url: `https://example.com/?key=${KEY}` };
  const messages = [question("q", `use ${KEY}`), { ...message("a", "assistant", call, link), metadata: { note: KEY } }];
  await kim.chats.save(id, messages);
  const loaded = await load(kim, id);
  assert.deepEqual(loaded[0], question("q", "use [REDACTED:secret]"));
  assert.doesNotMatch(await dump(kim.caller, id), /sk-ant|hunter2x/);

  assert.deepEqual((await kim.chats.save(id, [...messages, ...one])).appended, ["one?", "one!"]);
  assert.deepEqual((await kim.chats.save(id, [...loaded, ...one])).appended, []);
  assert.deepEqual((await kim.chats.save(id, [question("q", `use ${KEY} twice`)])).appended, ["q"]);
  assert.deepEqual((await kim.caller.stub(StateService).listStateSpaces({ conversationId: id })).spaces, []);
});

test("two people who post from stale lists keep each other's messages", async () => {
  const { id, kim, lee } = await room();
  await kim.chats.save(id, one);
  await lee.chats.save(id, [...one, ...two]);
  await kim.chats.save(id, [...one, ...three]);
  assert.deepEqual(await load(lee, id), [...one, ...two, ...three]);

  await lee.chats.save(id, [...one, two[0], answer("again")]);
  assert.deepEqual(await load(kim, id), [...one, two[0], ...three, answer("again")]);
  await lee.chats.save(id, [...one, two[0], answer("again", "continued")]);
  assert.deepEqual(await load(kim, id), [...one, two[0], ...three, answer("again", "continued")]);
  const edited = [question("three?", "edited"), answer("anew")];
  await kim.chats.save(id, [...one, ...edited]);
  assert.deepEqual(await load(lee, id), [...one, two[0], answer("again", "continued"), ...edited]);

  const stored = await entries(kim.caller, id);
  const lees = stored.filter(({ authorId }) => authorId !== stored[0].authorId);
  assert.deepEqual(
    lees.map((entry) => entry.externalId),
    ["two?", "two!", "again", "again"],
  );
});

test("two people who post at once keep each other's messages", async () => {
  const { id, kim, lee } = await room();
  const lists = ["kim", "lee"].map((name) => [1, 2, 3].flatMap((count) => turn(`${name} ${count}`)));
  await Promise.all(
    [kim, lee].map(async ({ chats }, index) => {
      for (const length of [1, 2, 3, 4, 5, 6]) {
        await chats.save(id, lists[index].slice(0, length));
      }
    }),
  );
  const loaded = await load(kim, id);
  assert.deepEqual(
    ["kim", "lee"].map((name) => loaded.filter(({ id }) => id.startsWith(name))),
    lists,
  );
});

test("a change to another's message is not stored", async () => {
  const { id, kim, lee } = await room();
  await kim.chats.save(id, one);
  const { dropped } = await lee.chats.save(id, [question("one?", "forged"), one[1], ...two]);
  assert.deepEqual(dropped, [{ messageId: "one?", what: "message", cause: "not-author" }]);
  assert.deepEqual(await load(kim, id), [...one, ...two]);
});

for (const way of ["retracted", "erased"]) {
  test(`a stale browser cannot bring back a message that was ${way}`, async () => {
    const { id, kim, lee } = await room();
    await kim.chats.save(id, [...one, ...two]);
    assert.deepEqual(await load(lee, id), [...one, ...two]);
    if (way === "retracted") {
      await retract(kim.caller, id, 3n, 4n);
    } else {
      const order = JSON.parse(custody("erasure", "plan", "--chat", id, "--entries", "3,4", "--json")).id;
      custody("erasure", "approve", order, "--operator");
      custody("erasure", "wait", order);
    }

    for (const { chats } of [kim, lee]) {
      const { appended, dropped } = await chats.save(id, [...one, ...two]);
      assert.deepEqual(appended, []);
      assert.deepEqual(
        dropped,
        two.map(({ id }) => ({ messageId: id, what: "message", cause: "withdrawn" })),
      );
    }
    await lee.chats.save(id, [...one, ...two, ...three]);
    assert.deepEqual(await load(kim, id), [...one, ...three]);
    assert.doesNotMatch(await dump(kim.caller, id), /"text":"two/);
  });
}

test("retracting an edit does not show the branch that it left", async () => {
  const { id, kim } = await room();
  await kim.chats.save(id, [...one, ...two]);
  await kim.chats.save(id, [...one, question("two?", "edited")]);
  await retract(kim.caller, id, 5n);
  assert.deepEqual(await load(kim, id), one);
});

test("a stale browser cannot copy a chat that it has lost", async () => {
  const { id, kim, lee } = await room();
  await kim.chats.save(id, one);
  const stale = await load(lee, id);
  await kim.caller.stub(ConversationService).unshareConversation({ conversationId: id, subject: lee.subject });
  await assert.rejects(lee.chats.save(id, [...stale, ...two]), /not_found/);
  assert.deepEqual((await lee.caller.stub(ConversationService).listConversations({})).conversations, []);
});

test("a deleted chat's id starts a new chat, but not with the old messages", async () => {
  const kim = person();
  const { conversationId } = await kim.chats.save("chat", one);
  await kim.caller.stub(ConversationService).deleteConversation({ conversationId });
  await assert.rejects(kim.chats.save("chat", one), /not_found/);
  await kim.chats.save("chat", two);
  await assert.rejects(kim.chats.save("chat", [...one, ...three]), /not_found/);
  assert.deepEqual(await load(kim, "chat"), two);
});

test("a message that is too large does not stop the later ones", async () => {
  const kim = person();
  await kim.chats.save("chat", one);
  for (const words of [500_000, 1_500_000]) {
    const { dropped } = await kim.chats.save("chat", [one[0], answer("one!", "on and ".repeat(words)), ...two]);
    assert.deepEqual(dropped, [{ messageId: "one!", what: "message", cause: "too-large" }]);
    assert.deepEqual(await load(kim, "chat"), [...one, ...two]);
  }
});

test("a stale browser cannot bring back a retracted message that another client wrote", async () => {
  const { id, kim, lee } = await room();
  await say(lee.caller, id, "said by mistake");
  const loaded = await load(kim, id);
  await retract(lee.caller, id, 1n);

  const { dropped } = await kim.chats.save(id, [...loaded, question("q")]);
  assert.deepEqual(dropped, [{ messageId: loaded[0].id, what: "message", cause: "withdrawn" }]);
  assert.deepEqual(await load(lee, id), [question("q")]);
});

test("a message with too many parts, or JSON that is too deep, does not stop the later ones", async () => {
  const kim = person();
  const many = message("many", "assistant", ...Array(1000).fill({ type: "data-progress", data: 1 }));
  const deep = message("deep", "assistant", { type: "data-tree", data: JSON.parse("[".repeat(99) + "]".repeat(99)) });
  const { dropped } = await kim.chats.save("chat", [question("q"), many, deep, question("later")]);
  assert.deepEqual(
    dropped.map(({ messageId, cause }) => `${messageId} ${cause}`),
    ["many too-large", "deep too-large"],
  );
  assert.deepEqual(await load(kim, "chat"), [question("q"), question("later")]);
});

test("a tenant's own pattern leaves the bookkeeping alone", async () => {
  const tenant = randomUUID();
  custody("tenant", "create", tenant, "--admin", "ana");
  custody("redaction", "set", "--tenant", tenant, "--as", "ana", "--authored", "all", "--pattern", "code=[0-9]{3}");
  const [ana, lee] = [client.member(tenant, "ana"), person(tenant)];
  const chats = new ChatStore(ana);
  const file = { type: "file", mediaType: "image/png", url: "data:image/png;base64,AAAA" };
  const first = [{ ...message("a", "assistant", { type: "reasoning", text: "Draw." }, file), metadata: "room 101" }];
  const { conversationId } = await chats.save("chat", [...first, answer("old1234")]);
  const share = { conversationId, subject: lee.subject, role: ParticipantRole.CONTRIBUTOR };
  await ana.stub(ConversationService).shareConversation(share);
  await lee.chats.save(conversationId, [...(await load(lee, conversationId)), question("q")]);

  assert.deepEqual((await chats.save("chat", [...first, answer("new")])).appended, ["new"]);
  assert.deepEqual(await load({ chats }, "chat"), [
    { ...first[0], metadata: "room [REDACTED:code]" },
    question("q"),
    answer("new"),
  ]);
});
