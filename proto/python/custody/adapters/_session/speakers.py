"""Tells a model who spoke, with a label at the start of each person's message."""

import json
import re
from typing import Any

from custody import Caller
from custody.adapters._session.conversation import is_claim
from custody.adapters._session.history import Loaded
from custody.adapters._session.shape import Item, parts_of
from custody.journal.v1.claims_pb2 import ReadRunContextRequest
from custody.journal.v1.claims_pb2_grpc import ClaimServiceStub
from custody.journal.v1.entry_pb2 import MESSAGE_ROLE_USER
from custody.journal.v1.members_pb2 import GetSelfRequest
from custody.journal.v1.members_pb2_grpc import MemberServiceStub

_LOOKALIKE = re.compile(r"\[(?=\W*(?:from\W*[\"“”']|summary of earlier))", re.IGNORECASE)
_MOST_LETTERS = 64


def label_for(member_id: str, name: str) -> str:
    """People choose their own names, so the name is quoted, and the end of the member's id tells two alike apart."""
    shown = "".join(letter if letter.isprintable() and letter not in "[]" else " " for letter in name[:_MOST_LETTERS])
    return f"[from {json.dumps(shown or 'A participant', ensure_ascii=False)} #{member_id[-8:]}]"


async def own_label(caller: Caller, names: dict[str, str], speaker: str) -> str:
    if is_claim(caller):
        context = await ClaimServiceStub(caller.aio).ReadRunContext(ReadRunContextRequest(max_entries=1))
        return label_for(context.run.member_id, names.get(context.run.member_id) or speaker)
    member = (await MemberServiceStub(caller.aio).GetSelf(GetSelfRequest())).member
    return label_for(member.id, member.display_name or speaker)


class Labels:
    """Remembers the texts that it has labelled, so that one which is added to the session again loses its label."""

    def __init__(self) -> None:
        self._originals: dict[str, str] = {}
        self._labels: set[str] = set()

    def add_to_history(self, loaded: list[Loaded], names: dict[str, str]) -> None:
        for each in loaded:
            entry = each.source.entry
            if entry.message.role == MESSAGE_ROLE_USER:
                self.add(each.item, label_for(entry.author_id, names.get(entry.author_id) or entry.message.speaker))

    def add(self, item: Item, label: str) -> None:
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
