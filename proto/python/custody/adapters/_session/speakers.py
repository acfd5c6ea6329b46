"""Tells a model who spoke, with a label at the start of each person's message."""

import json
import re
from typing import Any

from custody import Caller
from custody.adapters._session.conversation import is_claim
from custody.adapters._session.decode import SUMMARY_LABEL
from custody.adapters._session.history import Loaded
from custody.adapters._session.shape import Item, parts_of
from custody.journal.v1.claims_pb2 import ReadRunContextRequest
from custody.journal.v1.claims_pb2_grpc import ClaimServiceStub
from custody.journal.v1.entry_pb2 import MESSAGE_ROLE_USER
from custody.journal.v1.members_pb2 import GetSelfRequest
from custody.journal.v1.members_pb2_grpc import MemberServiceStub

_LOOKALIKE = re.compile(r"\[(?=\W*(?:from\W*[\"“”']|summary of earlier))", re.IGNORECASE)
_MOST_LETTERS = 64


def _label(member_id: str, name: str) -> str:
    """People choose their own names, so the name is quoted, and the end of the member's id tells two alike apart."""
    shown = "".join(letter if letter.isprintable() and letter not in "[]" else " " for letter in name[:_MOST_LETTERS])
    return f"[from {json.dumps(shown or 'A participant', ensure_ascii=False)} #{member_id[-8:]}]"


async def identify(caller: Caller) -> tuple[str, str]:
    """Returns the id of the member for whom the caller acts, and their display name if the caller may ask for it."""
    if is_claim(caller):
        context = await ClaimServiceStub(caller.aio).ReadRunContext(ReadRunContextRequest(max_entries=1))
        return context.run.member_id, ""
    member = (await MemberServiceStub(caller.aio).GetSelf(GetSelfRequest())).member
    return member.id, member.display_name


class Labels:
    """Remembers the texts that it has labelled, so that one which is added to the session again loses its label."""

    def __init__(self) -> None:
        self._originals: dict[str, str] = {}
        self._labels: set[str] = set()
        self._names: dict[str, str] = {}

    def add_to_history(self, loaded: list[Loaded], names: dict[str, str]) -> None:
        """Takes the display names of all who have written. With only one, it adds no label."""
        self._names = names
        for each in loaded if len(names) > 1 else []:
            entry = each.source.entry
            if entry.message.role == MESSAGE_ROLE_USER:
                self._add(each.item, _label(entry.author_id, names.get(entry.author_id) or entry.message.speaker))

    def add_to_turn(self, history: list[Item], new_input: list[Item], member_id: str, name: str) -> None:
        """Labels the member's new messages if anyone else has written, and the history too if it has no labels yet."""
        others = self._names.keys() - {member_id}
        if others and len(self._names) == 1:
            [(author_id, author)] = self._names.items()
            for item in history:
                if item.get("role") == "user" and not str(item.get("content")).startswith(SUMMARY_LABEL):
                    self._add(item, _label(author_id, author))
        for item in new_input if others else []:
            if item.get("role") == "user":
                self._add(item, _label(member_id, self._names.get(member_id) or name))

    def _add(self, item: Item, label: str) -> None:
        content = item.get("content")
        if isinstance(content, str):
            item["content"] = self._changed(content, f"{label} ")
        elif isinstance(content, list):
            for part in _texts(item):
                part["text"] = self._changed(part["text"], "")
            self._labels.add(label)
            content.insert(0, {"type": "input_text", "text": label})

    def remove(self, item: Item) -> None:
        match item:
            case {"role": "user", "content": str(text)}:
                item["content"] = self._originals.get(text, text)
            case {"role": "user", "content": [{"text": str(label)}, *rest]} if label in self._labels:
                item["content"] = rest
                for part in _texts(item):
                    part["text"] = self._originals.get(part["text"], part["text"])

    def _changed(self, text: str, prefix: str) -> str:
        """Also spoils anything in the text that reads like a label."""
        changed = prefix + _LOOKALIKE.sub("(", text)
        if changed != text:
            self._originals[changed] = text
        return changed


def _texts(item: Item) -> list[dict[str, Any]]:
    return [part for _, part in parts_of(item, "content") if isinstance(part.get("text"), str)]
