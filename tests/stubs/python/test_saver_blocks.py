"""Providers' blocks in CustodySaver, in the shapes that LangChain's integrations give them."""

import base64
import random
import uuid

import pydantic
import pytest
from actions import custody, eventually
from custody import Client, Config
from custody.adapters import BlockDropped
from custody.adapters.langgraph import CustodySaver
from custody.journal.v1.retention_pb2 import GetRetentionPolicyRequest, UpdateRetentionPolicyRequest
from custody.journal.v1.retention_pb2_grpc import RetentionServiceStub
from graphs import load, one_node, records, said, save, stored, tell
from langchain_core.messages import AIMessage, AnyMessage

SEAL = base64.b64encode(random.Random(0).randbytes(200)).decode()
THOUGHT = "a private thought"
TEXT = {"type": "text", "text": "Hello"}
CALLS = [{"name": "find", "args": {}, "id": "call_1"}]
CALL = {"type": "function_call", "name": "find", "arguments": "{}", "call_id": "call_1"}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [{"text": THOUGHT}], "encrypted_content": SEAL}

# Each message, and what is left of it without its blocks.
MESSAGES = {
    "openai": (
        AIMessage(
            [REASONING, {"type": "web_search_call", "id": "ws_1"}, TEXT | {"id": "msg_1"}, CALL | {"id": "fc_1"}],
            tool_calls=CALLS,
        ),
        AIMessage([TEXT, CALL], tool_calls=CALLS),
    ),
    "openai, older": (
        AIMessage([TEXT], id="msg_1", additional_kwargs={"reasoning": REASONING, "__openai_function_call_ids__": {"call_1": "fc_1"}}),
        AIMessage([TEXT], id="lc_msg_1"),
    ),
    "anthropic": (
        AIMessage([{"type": "thinking", "thinking": THOUGHT, "signature": SEAL}, TEXT, {"type": "redacted_thinking", "data": SEAL}]),
        AIMessage([TEXT]),
    ),
    "standard": (
        AIMessage([{"type": "reasoning", "reasoning": THOUGHT, "extras": {"signature": SEAL}}, TEXT]),
        AIMessage([TEXT]),
    ),
    "gemini": (
        AIMessage(
            [{"type": "thinking", "thinking": THOUGHT}, TEXT | {"extras": {"signature": SEAL}}],
            additional_kwargs={"__gemini_function_call_thought_signatures__": {"call_1": SEAL}},
            tool_calls=CALLS,
        ),
        AIMessage([TEXT | {"extras": {}}], tool_calls=CALLS),
    ),
    "deepseek": (AIMessage("Hello", additional_kwargs={"reasoning_content": THOUGHT}), AIMessage("Hello")),
}  # fmt: skip
WHOLE, BARE = (list(column) for column in zip(*MESSAGES.values(), strict=True))


class Chat(pydantic.BaseModel):
    messages: list[AnyMessage]


def member_of_new_tenant(client, **rules):
    tenant = f"t{uuid.uuid4().hex}"
    custody("tenant", "create", tenant, "--admin", "ana")
    with Client(Config.from_env("operator")) as operator:
        stub = RetentionServiceStub(operator.workload(tenant))
        policy = stub.GetRetentionPolicy(GetRetentionPolicyRequest()).policy
        policy.MergeFrom(type(policy)(**rules))
        stub.UpdateRetentionPolicy(UpdateRetentionPolicyRequest(policy=policy))
    return client.member(tenant, "ana")


@pytest.mark.filterwarnings("error::custody.adapters.BlockDropped")
def test_blocks_come_back_exactly_and_are_stored_only_as_blocks(member):
    given = {"role": "assistant", "content": [REASONING, TEXT]}
    values = {"messages": WHOLE, "model": Chat(messages=WHOLE), "input": [given]}
    saver = CustodySaver(member)
    save(saver, values)

    assert load(saver) == load(CustodySaver(member)) == values
    assert "Hello" in stored(member)
    assert THOUGHT not in stored(member) and SEAL not in stored(member)
    blocks = [record for record in records(member) if record.HasField("block")]
    assert blocks and all(it.HasField("expire_time") and SEAL not in it.block.text for it in blocks)


def test_a_block_with_a_credential_is_dropped_and_the_caller_is_told_once(member):
    thinking = {"type": "thinking", "thinking": "they said password=hunter2", "signature": SEAL}
    graph = one_node(lambda state: {"messages": [AIMessage([thinking, TEXT])]}, CustodySaver(member))

    with pytest.warns(BlockDropped) as warned:
        tell(graph, "Hi")

    assert [str(it.message) for it in warned] == [
        "a provider's block was not stored, because it holds something that the tenant redacts"
    ]
    assert said(graph) == ["Hi", [TEXT]]
    assert "hunter2" not in str(records(member))


def test_a_tenant_can_refuse_blocks(client):
    member = member_of_new_tenant(client, refuses_provider_blocks=True)
    saver = CustodySaver(member)

    with pytest.warns(BlockDropped, match="refuses"):
        save(saver, {"messages": WHOLE})

    assert load(saver) == load(CustodySaver(member)) == {"messages": BARE}


def test_an_expired_block_leaves_the_savers_cache_too(client):
    member = member_of_new_tenant(client, provider_blocks={"seconds": 5})
    saver = CustodySaver(member)
    first = save(saver, {"messages": WHOLE})
    assert load(saver) == {"messages": WHOLE}

    eventually(lambda: load(saver) == {"messages": BARE})

    # A run that still holds the blocks does not renew them.
    save(saver, {"messages": WHOLE}, first)
    assert load(CustodySaver(member)) == {"messages": BARE}


def test_signed_reasoning_outside_a_message_is_a_block_too(client, member):
    said_so = {"type": "message", "role": "assistant", "content": [TEXT]}
    turn = [REASONING, {"type": "web_search_call", "id": "ws_1"}, said_so | {"id": "msg_1"}, CALL | {"id": "fc_1"}]
    own = {"type": "reasoning", "steps": 3}
    thinking = {"type": "thinking", "thinking": THOUGHT, "signature": SEAL}
    values = {"items": turn * 20, "pair": ["ai", [thinking, TEXT]], "last": {"item": REASONING}, "own": [own]}
    save(CustodySaver(member), values)
    assert load(CustodySaver(member)) == values
    assert THOUGHT not in stored(member) and SEAL not in stored(member)

    saver = CustodySaver(member_of_new_tenant(client, refuses_provider_blocks=True))
    with pytest.warns(BlockDropped, match="refuses"):
        save(saver, values)
    assert load(saver) == {"items": [said_so, CALL] * 20, "pair": ["ai", [TEXT]], "last": {"item": None}, "own": [own]}
