"""Calls one operation, with threads or with asyncio. A write is sent at most once for each of a model's calls."""

import contextlib
import hashlib
import inspect
import json
from collections.abc import Awaitable
from typing import Any

from custody import Caller, CustodyError
from custody.adapters import ConnectionNeeded
from custody.adapters._tools.options import MAX_CHARACTERS, ToolOptions
from custody.adapters._tools.reply import Reply
from custody.adapters._tools.result import CONNECT, Result, failure, repeated
from custody.credential_broker.v1.calls_pb2 import InvokeCallRequest, ReserveCallRequest
from custody.credential_broker.v1.calls_pb2_grpc import CallServiceStub
from custody.credential_broker.v1.sources_pb2 import Tool
from custody.journal.v1.resource_pb2 import EFFECT_WRITE


class BrokerTool:
    def __init__(self, caller: Caller, tool: Tool, options: ToolOptions) -> None:
        self.name, self.description, self.operation = tool.name, tool.description, tool.operation
        self.schema: dict[str, Any] = json.loads(tool.input_schema)
        self._caller, self._options = caller, options

    def __deepcopy__(self, _: object) -> "BrokerTool":
        """Frameworks copy their tools, and a caller's connections cannot be copied."""
        return self

    def call(self, arguments: str, call_id: str | None) -> Result:
        stub, reply = CallServiceStub(self._caller), self._reply()
        try:
            reserved = stub.ReserveCall(self._reservation(arguments, call_id))
            if not reserved.HasField("token"):
                return repeated(reserved.receipt)
            responses = stub.InvokeCall(InvokeCallRequest(token=reserved.token, arguments=arguments))
            try:
                while not reply.is_full and (response := next(responses, None)):
                    reply.add(response)
            finally:
                responses.cancel()
        except CustodyError as error:
            if (need := self._need(error)) is None:
                return reply.broken(error)
            text = self._ask(need)
            if inspect.isawaitable(text):
                raise TypeError("on_connection_needed is async, so the tool must be awaited too") from None
            return failure(text or CONNECT)
        return reply.result()

    async def acall(self, arguments: str, call_id: str | None) -> Result:
        stub, reply = CallServiceStub(self._caller.aio), self._reply()
        try:
            reserved = await stub.ReserveCall(self._reservation(arguments, call_id))
            if not reserved.HasField("token"):
                return repeated(reserved.receipt)
            responses = stub.InvokeCall(InvokeCallRequest(token=reserved.token, arguments=arguments))
            try:
                while not reply.is_full and (response := await anext(aiter(responses), None)):
                    reply.add(response)
            finally:
                responses.cancel()
        except CustodyError as error:
            if (need := self._need(error)) is None:
                return reply.broken(error)
            text = self._ask(need)
            return failure((await text if inspect.isawaitable(text) else text) or CONNECT)
        return reply.result()

    def _reply(self) -> Reply:
        max_characters = self._options.get("max_characters", MAX_CHARACTERS)
        return Reply(is_mcp=not self.operation.method, max_characters=max_characters)

    def _reservation(self, arguments: str, call_id: str | None) -> ReserveCallRequest:
        request = ReserveCallRequest(
            operation_id=self.operation.id,
            conversation_id=self._options.get("conversation_id", ""),
        )
        if credential_id := self._options.get("credential_id"):
            request.credential_id = credential_id
        if call_id and self.operation.effect == EFFECT_WRITE:
            # A framework that resumes may have stored the arguments with other spacing, or in another order.
            with contextlib.suppress(ValueError, RecursionError):
                arguments = json.dumps(json.loads(arguments or "{}"), sort_keys=True)
            # Some providers number their calls from zero in every answer, so the call's id is not enough.
            parts = [call_id, request.operation_id, request.conversation_id, request.credential_id, arguments]
            request.request_id = hashlib.sha256(json.dumps(parts).encode()).hexdigest()
        return request

    def _need(self, error: CustodyError) -> ConnectionNeeded | None:
        details = error.metadata
        if error.reason not in ("CONNECTION_NEEDED", "CREDENTIAL_NEEDED") or "source_id" not in details:
            return None
        scopes = tuple(details.get("scopes", "").split())
        return ConnectionNeeded(details["source_id"], details.get("credential_id", ""), scopes, self.name)

    def _ask(self, need: ConnectionNeeded) -> str | Awaitable[str | None] | None:
        callback = self._options.get("on_connection_needed")
        return callback(need) if callback else None
