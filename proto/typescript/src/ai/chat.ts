// Finds the conversation that a chat id names.

import { Code, ConnectError } from "@connectrpc/connect";

import type { Caller } from "../caller.js";
import { refusalOf } from "../error.js";
import { ClaimService } from "../gen/custody/journal/v1/claims_pb.js";
import {
  AssistantProfile,
  type Conversation,
  ConversationService,
} from "../gen/custody/journal/v1/conversations_pb.js";
import { MemberService } from "../gen/custody/journal/v1/members_pb.js";
import { StateService } from "../gen/custody/journal/v1/state_pb.js";
import { type Message, sha256 } from "./message.js";

/** A conversation, and the member who writes in it. */
export interface Seat {
  conversationId: string;
  memberId: string;
  isGeneral: boolean;
}

const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;
const SEEN = { name: "ai-sdk/chats" };

/** A claim cannot look a conversation up, so its chat id is always a conversation's own. */
export async function findChat(caller: Caller, chatId: string): Promise<string | undefined> {
  return caller.isClaim ? chatId : (await find(caller, chatId))?.id;
}

/** Finds the conversation to save `messages` in, or creates it. */
export async function takeSeat(caller: Caller, chatId: string, messages: Message[]): Promise<Seat> {
  if (caller.isClaim) {
    const { run } = await caller.stub(ClaimService).readRunContext({ maxEntries: 1 });
    return {
      conversationId: chatId,
      memberId: run?.memberId ?? "",
      isGeneral: run?.profile === AssistantProfile.GENERAL,
    };
  }
  const found = await find(caller, chatId);
  const seen = await seenIn(caller, chatId, messages);
  if (seen !== undefined && seen !== sha256(found?.id ?? "")) {
    throw new ConnectError(
      "these messages are from a chat that the member no longer has; start a new chat",
      Code.NotFound,
    );
  }
  const conversation =
    found ?? (await caller.stub(ConversationService).createConversation({ externalId: chatId })).conversation;
  const conversationId = conversation?.id ?? "";
  if (seen === undefined) {
    await note(caller, chatId, conversationId, messages);
  }
  const { member } = await caller.stub(MemberService).getSelf({});
  return { conversationId, memberId: member?.id ?? "", isGeneral: conversation?.profile === AssistantProfile.GENERAL };
}

/** Notes that a browser is being given these messages. */
export async function noteLoaded(
  caller: Caller,
  chatId: string,
  conversationId: string,
  messages: Message[],
): Promise<void> {
  if (!caller.isClaim && (await seenIn(caller, chatId, messages)) === undefined) {
    await note(caller, chatId, conversationId, messages);
  }
}

async function find(caller: Caller, chatId: string): Promise<Conversation | undefined> {
  for (const request of [...(UUID.test(chatId) ? [{ conversationId: chatId }] : []), { externalId: chatId }]) {
    try {
      return (await caller.stub(ConversationService).getConversation(request)).conversation;
    } catch (error) {
      if (refusalOf(error)?.reason !== "CONVERSATION_NOT_FOUND") {
        throw error;
      }
    }
  }
  return undefined;
}

// A chat that was deleted, erased or unshared looks like a new one, and a stale browser's list would fill it again. So
// the member's state, outside the conversation, keeps a digest of each chat's id. An `external_id` can be used again,
// so its digest includes the id of the first question.

function marksOf(chatId: string, messages: Message[]): { byId: string; byExternalId?: string } {
  const first = messages.find(({ role }) => role === "user");
  return { byId: sha256(JSON.stringify([chatId])), byExternalId: first && sha256(JSON.stringify([chatId, first.id])) };
}

/** The digest of the id of the conversation that these messages were seen in. */
async function seenIn(caller: Caller, chatId: string, messages: Message[]): Promise<string | undefined> {
  const { byId, byExternalId } = marksOf(chatId, messages);
  const keys = byExternalId ? [byId, byExternalId] : [byId];
  const [record] = (await caller.stub(StateService).readState({ space: SEEN, keys })).records;
  return record?.value.case === "text" ? record.value.value : undefined;
}

async function note(caller: Caller, chatId: string, conversationId: string, messages: Message[]): Promise<void> {
  const { byId, byExternalId } = marksOf(chatId, messages);
  const key = conversationId === chatId.toLowerCase() ? byId : byExternalId;
  if (key) {
    const record = { key, value: { case: "text" as const, value: sha256(conversationId) } };
    await caller.stub(StateService).writeState({ space: SEEN, puts: [{ record }] });
  }
}
