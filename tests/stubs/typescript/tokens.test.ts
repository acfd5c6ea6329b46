import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import { serialize } from "node:v8";

import { create } from "@bufbuild/protobuf";
import { claimToken, Client, configFromEnv, secretText } from "@custody/client";
import { SecretSchema } from "@custody/client/credential_broker/v1/secret_pb";
import { ClaimService } from "@custody/client/journal/v1/claims_pb";
import { Effect, ResourceKind } from "@custody/client/journal/v1/resource_pb";
import { RunService } from "@custody/client/journal/v1/runs_pb";

import { newChat, newMember, say, texts } from "./actions.ts";

function assertSealed(secret: string, ...holders: object[]) {
  for (const holder of holders) {
    const json = JSON.stringify(holder, (_, value) => (typeof value === "bigint" ? Number(value) : value));
    const printed = inspect(holder, { depth: null, showHidden: true, getters: true });
    assert.ok(![String(holder), json, printed, serialize(holder).toString()].join().includes(secret));
  }
}

test("a claim's token works, and is neither printed nor serialized", async () => {
  const [member, worker] = [newMember(), new Client(configFromEnv("worker"))];
  const chat = await newChat(member);
  const allowances = [{ resource: { kind: ResourceKind.CONVERSATION, id: chat }, effects: [Effect.WRITE] }];
  const { run } = await member.stub(RunService).startTurn({ conversationId: chat, grant: { allowances } });
  const claimed = await worker.workload().stub(ClaimService).claimRun({ tenant: "local", runId: run?.id });
  const token = claimed.claim?.token;
  assert.ok(token);
  const caller = worker.claim("local", token);

  await say(caller, chat, "from the worker");
  await say(worker.claim("local", claimToken(token.value)), chat, "handed on");

  assert.deepEqual(await texts(member, chat), ["from the worker", "handed on"]);
  assertSealed(token.value, token, claimed, caller);
});

test("a secret stays wrapped inside a message", () => {
  const text = secretText("hush");
  assertSealed("hush", text, create(SecretSchema, { kind: { case: "bearer", value: text } }));
  assert.equal(text.value, "hush");
});
