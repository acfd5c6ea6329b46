"""An MCP server's `CallToolResult` as text. The server is not trusted to follow the specification."""

import json
from typing import Any


def read_result(body: bytes) -> tuple[str, bool] | None:
    """Returns the text and whether the tool failed, or None if the body is not a result."""
    result = _parsed(body)
    if not isinstance(result, dict):
        return None
    content = result.get("content")
    texts = [_block(block) for block in content if isinstance(block, dict)] if isinstance(content, list) else []
    structured = result.get("structuredContent")
    if structured is not None and not _is_repeated(structured, texts):
        texts.append(json.dumps(structured, ensure_ascii=False, separators=(",", ":")))
    return "\n".join(texts), result.get("isError") is True


def _block(block: dict[str, Any]) -> str:
    resource = block.get("resource")
    inner = resource if isinstance(resource, dict) else block
    if isinstance(text := inner.get("text"), str):
        return text
    labels = (block.get("type"), inner.get("name"), inner.get("uri"), inner.get("mimeType"))
    return f"[Not shown: {', '.join(label for label in labels if isinstance(label, str))}]"


def _is_repeated(structured: object, texts: list[str]) -> bool:
    """Most servers give the same value both ways. The official SDK wraps one that is not an object in `result`."""
    values = [_parsed(text) for text in texts]
    forms = [*texts, *values, texts, values]
    return bool(texts) and any(structured in (form, {"result": form}) for form in forms)


def _parsed(text: str | bytes) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
