"""Finds the conversation that a session's id names."""

import hashlib
import re

from custody import Caller, CustodyError
from custody.journal.v1 import state_pb2
from custody.journal.v1.conversations_pb2 import CreateConversationRequest, GetConversationRequest
from custody.journal.v1.conversations_pb2_grpc import ConversationServiceStub
from custody.journal.v1.state_pb2_grpc import StateServiceStub

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_DIGEST = "sha256:"
# The journal answers alike for a conversation that never was and one that the member has lost. So this space lists the
# conversations that the member's sessions have written to, and none of those ids is ever taken for a new session's.
_WRITTEN = state_pb2.StateSpace(name="openai.agents.conversations")


def is_claim(caller: Caller) -> bool:
    return caller._route.claim is not None


class Conversation:
    def __init__(self, caller: Caller, session_id: str, *, is_conversation_id: bool) -> None:
        self._conversations, self._state = ConversationServiceStub(caller.aio), StateServiceStub(caller.aio)
        self._session_id = session_id
        # A claim can neither look a conversation up nor create one.
        self._id = session_id if is_conversation_id or is_claim(caller) else None
        self._is_unlisted = False

    @property
    def is_named_directly(self) -> bool:
        """True once the session's id is known to be the conversation's own."""
        return self._id == self._session_id

    async def find(self) -> str | None:
        """Returns the conversation's id, or None if there is none yet. It stores nothing."""
        if self._id is None and (found := await self._by_id() or await self._by_external_id()):
            self._id = found
        return self._id

    async def find_or_create(self) -> str:
        if (found := await self.find()) is None:
            found = self._id = await self._create()
        if self._is_unlisted:
            put = state_pb2.StatePut(record=state_pb2.StateRecord(key=found.lower(), text="{}"), keep_existing=True)
            await self._state.WriteState(state_pb2.WriteStateRequest(space=_WRITTEN, puts=[put]))
            self._is_unlisted = False
        return found

    async def _by_id(self) -> str | None:
        if not _UUID.fullmatch(self._session_id):
            return None
        listed = await self._state.ReadState(
            state_pb2.ReadStateRequest(space=_WRITTEN, keys=[self._session_id.lower()])
        )
        if not listed.records:
            if not await self._get(GetConversationRequest(conversation_id=self._session_id)):
                return None
            self._is_unlisted = True
        return self._session_id

    async def _by_external_id(self) -> str | None:
        for external_id in self._external_ids():
            if found := await self._get(GetConversationRequest(external_id=external_id)):
                return found
        return None

    async def _get(self, request: GetConversationRequest) -> str | None:
        try:
            return (await self._conversations.GetConversation(request)).conversation.id
        except CustodyError as error:
            if error.reason not in ("CONVERSATION_NOT_FOUND", "FIELD_INVALID"):
                raise
            return None

    async def _create(self) -> str:
        request = CreateConversationRequest(external_id=self._external_ids()[0])
        try:
            return (await self._conversations.CreateConversation(request)).conversation.id
        except CustodyError as error:
            if error.reason != "FIELD_INVALID":
                raise
        request.external_id = self._external_ids()[-1]
        return (await self._conversations.CreateConversation(request)).conversation.id

    def _external_ids(self) -> list[str]:
        """Returns the id itself if the journal may accept it, and then its digest, which the journal always accepts."""
        given = self._session_id
        data = given.encode(errors="surrogatepass")
        digest = _DIGEST + hashlib.sha256(data).hexdigest()
        fits = 0 < len(data) <= 1024 and not re.search("[\0\ud800-\udfff]", given) and not given.startswith(_DIGEST)
        return [given, digest] if fits else [digest]
