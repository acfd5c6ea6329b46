"""Turns the items of OpenAI's Responses API into a conversation's entries, and back."""

import json
import uuid
from collections.abc import Mapping
from typing import Any

from custody.journal.v1 import entry_pb2 as pb

Item = dict[str, Any]

# An item that no kind of entry fits is kept whole, as the arguments of a call to this tool.
_CARRIER = "openai.responses.item"
_NAMES = {pb.MESSAGE_ROLE_USER: "user", pb.MESSAGE_ROLE_ASSISTANT: "assistant", pb.MESSAGE_ROLE_SYSTEM: "system"}
_ROLES = {name: role for role, name in _NAMES.items()} | {"developer": pb.MESSAGE_ROLE_SYSTEM}


def to_entry(item: Mapping[str, Any], speaker: str) -> pb.Entry | None:
    """Returns None for a model's hidden reasoning, which Custody does not keep."""
    match {"type": "message", **item}:
        case {"type": "reasoning"}:
            return None
        case {"type": "message", "role": role, "content": content} if (text := _text(content)) is not None:
            speaker = speaker if role == "user" else ""
            return pb.Entry(message=pb.Message(role=_ROLES[role], speaker=speaker, text=text))
        case {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments} if (
            name != _CARRIER and not item.get("namespace")
        ):
            return pb.Entry(tool_call=pb.ToolCall(call_id=call_id, name=name, arguments=arguments))
        case {"type": "function_call_output", "call_id": call_id, "output": str(output)}:
            return pb.Entry(tool_result=pb.ToolResult(call_id=call_id, status=pb.TOOL_STATUS_SUCCEEDED, output=output))
        case _:
            call_id, whole = item.get("call_id") or str(uuid.uuid4()), json.dumps(item, ensure_ascii=False)
            return pb.Entry(tool_call=pb.ToolCall(call_id=call_id, name=_CARRIER, arguments=whole))


def to_item(entry: pb.Entry) -> Item | None:
    """Returns None for what a model is not shown: a retraction or its target, a summary, and others' tool calls."""
    call, result = entry.tool_call, entry.tool_result
    match None if entry.retracted or call.withheld or result.withheld else entry.WhichOneof("content"):
        case "message":
            return {"role": _NAMES[entry.message.role], "content": entry.message.text}
        case "tool_call" if call.name == _CARRIER:
            return dict(json.loads(call.arguments))
        case "tool_call":
            return {"type": "function_call", "call_id": call.call_id, "name": call.name, "arguments": call.arguments}
        case "tool_result":
            return {"type": "function_call_output", "call_id": result.call_id, "output": result.output}
        case _:
            return None


def without_orphans(items: list[Item]) -> list[Item]:
    """Drops each tool output whose call is retracted or before the window, since a model's API refuses those."""
    called, kept = set(), []
    for item in items:
        if not (item.get("type") or "").endswith("_call_output"):
            called.add(item.get("call_id"))
        if item.get("call_id") in called:
            kept.append(item)
    return kept


def _text(content: str | list[Item]) -> str | None:
    if isinstance(content, str):
        return content
    if all(part.get("type") in ("input_text", "output_text", "refusal") for part in content):
        return "\n".join(part.get("text") or part.get("refusal") or "" for part in content)
    return None
