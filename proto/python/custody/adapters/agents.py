"""For the OpenAI Agents SDK: a `Session` that is a conversation in the journal, and the broker's tools."""

import asyncio
import copy
from typing import Any, cast

from agents import RunContextWrapper, RunHooks, SessionSettings, TResponseInputItem
from agents.memory import await_session_mutation, coerce_session_settings, resolve_session_limit

from custody import Caller
from custody.adapters._session.answers import Answers
from custody.adapters._session.append import Append
from custody.adapters._session.batches import batches
from custody.adapters._session.blocks import Blocks
from custody.adapters._session.conversation import Conversation
from custody.adapters._session.draft import Draft, drafts_of
from custody.adapters._session.entries import Entries, retraction_of
from custody.adapters._session.files import Files
from custody.adapters._session.history import load, mended
from custody.adapters._session.pop import Leftover, pop
from custody.adapters._session.shape import Item
from custody.adapters._session.speakers import Labels, identify
from custody.adapters._tools.agents import abroker_tools, broker_tools

__all__ = ["JournalSession", "abroker_tools", "broker_tools"]

Context = RunContextWrapper[Any] | None


class JournalSession:
    """The history of one conversation, as its caller may read it.

    `session_id` is a conversation's id, or any other text, which names a conversation of the member's own that the
    first write creates. Give `conversation_id` instead if the conversation must exist already. `speaker` names the user
    in what is added, and `model` the model. The runner passes `wrapper`.

    Nothing is rewritten: popping and clearing append retractions, which hide entries from every participant for
    good. Only the conversation's owner can retract another member's entry, and a claim can retract none.
    """

    def __init__(
        self,
        caller: Caller,
        session_id: str | None = None,
        *,
        conversation_id: str | None = None,
        speaker: str = "",
        model: str = "",
        session_settings: SessionSettings | dict[str, Any] | None = None,
    ) -> None:
        given = [each for each in (session_id, conversation_id) if each is not None]
        if len(given) != 1:
            raise TypeError("give either a session_id or a conversation_id")
        self.session_id = given[0]
        self.session_settings: SessionSettings | None = coerce_session_settings(session_settings or {})
        self._caller, self._speaker = caller, speaker
        self._conversation = Conversation(caller, self.session_id, is_conversation_id=session_id is None)
        self._answers, self._labels, self._leftover = Answers(model), Labels(), Leftover()
        # None if the latest reading gave no basis, as before the conversation exists. The next write then reads one.
        self._basis: str | None = ""
        self._is_closed = False

    @property
    def hooks(self) -> RunHooks[Any]:
        """Give these to the runner as `hooks`, to record each answer's agent, model and reasoning effort."""
        return self._answers

    async def conversation_id(self) -> str:
        """Returns the id that Custody's other calls take, and creates the conversation if there is none yet."""
        self._require_open()
        return await self._conversation.find_or_create()

    async def get_items(self, limit: int | None = None, *, wrapper: Context = None) -> list[TResponseInputItem]:
        """Returns at most the latest `limit` items, oldest first."""
        self._require_open()
        most = resolve_session_limit(limit, self.session_settings)
        # Once a run is under way, the runner reads a few items only to compare them with what it has written.
        is_check = (
            wrapper is not None
            and wrapper.usage.requests > 0
            and limit not in (None, resolve_session_limit(None, self.session_settings))
        )
        if wrapper is not None and not is_check:
            self._answers.begin(wrapper)
        if (conversation_id := await self._conversation.find()) is None or most == 0:
            self._basis = self._basis if is_check else None
            return []
        most = None if most is None or most < 0 else most

        entries, blocks = Entries(self._caller, conversation_id), Blocks(self._caller, conversation_id)
        if not is_check:
            self._basis = await blocks.basis()
        window = await entries.window(most)
        leftover = copy.deepcopy(self._leftover.at(entries.head) if wrapper is None or is_check else Leftover())
        keys = [stored.shape.block for stored in window if stored.shape.block]
        found, names = await asyncio.gather(blocks.read(keys), entries.authors())
        loaded = await load(window, found | leftover.blocks, Files(self._caller))

        # The SDK's own sessions give exactly the latest items, even if they begin with a tool's output.
        is_exact = is_check or (limit is not None and wrapper is None and not self._conversation.is_named_directly)
        if most is not None and len(loaded) + len(leftover.reasoning) >= most:
            loaded = loaded[len(loaded) + len(leftover.reasoning) - most :]
            loaded = loaded if is_exact else mended(loaded)
        else:
            loaded = mended(loaded)
        if not is_check:
            self._labels.add_to_history(loaded, names)
        items = [each.item for each in loaded] + leftover.reasoning
        return cast(list[TResponseInputItem], items if most is None else items[-most:])

    async def add_items(self, items: list[TResponseInputItem], *, wrapper: Context = None) -> None:
        """Appends the items. Up to a thousand, of 6 MiB without their files, are appended in one step."""
        self._require_open()
        is_restored = len(items) > 0 and items[0] == self._leftover.popped
        if drafts := drafts_of([*self._leftover.reasoning, *items] if is_restored else items):
            for draft in drafts:
                self._labels.remove(draft.item or {})
            self._answers.describe(drafts, wrapper)
            await await_session_mutation(self._add(drafts))

    async def pop_item(self, *, wrapper: Context = None) -> TResponseInputItem | None:
        """Retracts the latest item, and returns it."""
        self._require_open()
        if (conversation_id := await self._conversation.find()) is None:
            return None
        self._basis = ""
        item = await await_session_mutation(pop(self._caller, conversation_id, self._leftover))
        return cast(TResponseInputItem | None, copy.deepcopy(item))

    async def clear_session(self, *, wrapper: Context = None) -> None:
        """Retracts every entry of every branch, a thousand at a time."""
        self._require_open()
        if (conversation_id := await self._conversation.find()) is not None:
            self._basis, self._leftover = "", Leftover()
            await await_session_mutation(self._clear(Entries(self._caller, conversation_id)))

    async def name_speaker(
        self, history: list[TResponseInputItem], new_input: list[TResponseInputItem]
    ) -> list[TResponseInputItem]:
        """Give this to `RunConfig` as `session_input_callback`, to label the new question as earlier ones are."""
        member_id, name = await identify(self._caller)
        self._labels.add_to_turn(
            cast(list[Item], history), cast(list[Item], new_input), member_id, name or self._speaker
        )
        return history + new_input

    def close(self) -> None:
        """Refuses further use, as the SDK's own sessions do. The caller's client stays open."""
        self._is_closed = True

    def _require_open(self) -> None:
        if self._is_closed:
            raise RuntimeError("JournalSession is closed")

    async def _add(self, drafts: list[Draft]) -> None:
        conversation_id = await self._conversation.find_or_create()
        if self._basis is None:
            self._basis = await Blocks(self._caller, conversation_id).basis()
        await Append(self._caller, conversation_id, self._speaker).run(drafts, self._basis)
        self._leftover = Leftover()

    async def _clear(self, entries: Entries) -> None:
        retractions = [
            retraction_of(entry)
            async for entry in entries.latest_first(all_branches=True)
            if not entry.retracted and not entry.HasField("retraction")
        ]
        for batch in batches(retractions):
            await entries.append(batch)
