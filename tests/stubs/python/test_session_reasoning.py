import asyncio
import itertools
import json
import uuid

import pytest
from actions import custody, entries, new_chat
from agents import OpenAIChatCompletionsModel
from custody import Client, Config
from custody.adapters import BlockDropped
from custody.adapters.agents import JournalSession
from custody.journal.v1.retention_pb2 import GetRetentionPolicyRequest, UpdateRetentionPolicyRequest
from custody.journal.v1.retention_pb2_grpc import RetentionServiceStub
from custody.journal.v1.state_pb2 import ReadStateRequest
from custody.journal.v1.state_pb2_grpc import StateServiceStub
from custody.journal.v1.tenants_pb2 import CreateTenantRequest
from custody.journal.v1.tenants_pb2_grpc import TenantServiceStub
from provider import says, thinks
from sessions import CALL, OUTPUT, append, assistant, claim_on, holding, items_of, run, user

pytestmark = pytest.mark.filterwarnings("error::custody.adapters.BlockDropped")

SIGNATURE = "EqQBCkgIARABGAIiQHh0bXlzZWNyZXRzaWduYXR1cmU+/9w=="
THINKING = [
    {"type": "thinking", "thinking": "canary", "signature": SIGNATURE},
    {"type": "redacted_thinking", "data": SIGNATURE},
]
LOGPROBS = [{"token": "canary", "bytes": [99], "logprob": -0.25, "top_logprobs": []}]
SIGNED_ID = {"call_id": f"c1__thought__{SIGNATURE}"}
FORMS = {
    "openai": [thinks("canary"), thinks(number=2), says("Hello.")],
    "anthropic": [
        thinks() | {"encrypted_content": f"{SIGNATURE}\n{SIGNATURE}", "provider_data": {"thinking_blocks": THINKING}},
        CALL,
    ],
    "gemini": [CALL | {"provider_data": {"model": "gemini", "thought_signature": SIGNATURE}}],
    "gemini in an id": [CALL | SIGNED_ID, OUTPUT | SIGNED_ID],
    "a field": [assistant("Hello.") | {"reasoning_content": "canary"}],
    "a part": [assistant([*THINKING, {"type": "text", "text": "Hello."}])],
    "logprobs": [assistant([{"type": "output_text", "text": "Hello.", "logprobs": LOGPROBS}])],
    "alone": [thinks("canary")],
    "compaction": [{"type": "compaction", "encrypted_content": SIGNATURE}, user("Go on.")],
}


def state_of(member, chat):
    request = ReadStateRequest(space={"conversation_id": chat, "name": "openai.responses.blocks"})
    return str(StateServiceStub(member).ReadState(request).records)


def without_id(item):
    return {name: value for name, value in item.items() if name != "id"}


@pytest.mark.parametrize("items", FORMS.values(), ids=FORMS)
def test_hidden_reasoning_comes_back_exactly_and_is_in_no_entry(client, member, items):
    guest = str(uuid.uuid4())
    chat = new_chat(member, guest)
    holding(member, chat, items)

    assert items_of(member, chat) == items
    assert "canary" in state_of(member, chat) or SIGNATURE in state_of(member, chat)
    for seen in (entries(member, chat), items_of(client.member("local", guest), chat)):
        assert not any(hidden in str(seen) for hidden in ["canary", SIGNATURE, "gAAAAB"])


def test_a_tool_loop_through_chat_completions_gets_its_reasoning_back(member, provider, binding_id):
    function = {"name": "weather", "arguments": json.dumps({"city": "Oslo"})}
    call = {"id": "c1", "type": "function", "function": function}
    provider.script = [
        {"reasoning_content": "Look it up.", "tool_calls": [call]},
        {"content": "Sunny."},
        {"content": "No."},
    ]
    chat = new_chat(member)
    for question in ("Weather?", "An umbrella?"):
        run(member, binding_id, JournalSession(member, chat), question, api=OpenAIChatCompletionsModel, name="deepseek")

    before_reload, after_reload = (request.body["messages"] for request in provider.requests[1:])
    assert before_reload[1]["reasoning_content"] == "Look it up."
    assert after_reload[:3] == before_reload
    assert entries(member, chat)[-1].message.answer.model == "deepseek"


def test_reasoning_with_a_credential_is_dropped_and_what_it_led_to_loses_its_ids(member):
    chat, call, search = new_chat(member), CALL | {"id": "fc_1"}, {"type": "web_search_call", "id": "ws_1"}
    later = [thinks("fine", 2), says("Sunny.")]
    with pytest.warns(BlockDropped, match="credential") as warned:
        holding(member, chat, [thinks("Use DB_PASSWORD=hunter2"), search, says("Wait."), call, OUTPUT, *later])

    assert items_of(member, chat) == [without_id(says("Wait.")), CALL, OUTPUT, *later]
    assert "hunter2" not in state_of(member, chat) + str(warned[0].message)


def test_a_credential_that_is_spelled_in_logprobs_is_not_kept(member):
    logprobs = [{"token": token} for token in ["DB_PASS", "WORD=", "hun", "ter2"]]
    part = {"type": "output_text", "text": "DB_PASSWORD=hunter2", "logprobs": logprobs}
    with pytest.warns(BlockDropped):
        holding(member, "mine", [assistant([part])])
    assert items_of(member, "mine") == [assistant([part | {"text": "DB_PASSWORD=[REDACTED:secret]", "logprobs": []}])]


def test_a_claim_that_may_not_keep_state_is_told_and_its_answer_is_stored(member):
    chat = new_chat(member)
    with claim_on(member, chat, effects=["EFFECT_WRITE"]) as claim, pytest.warns(BlockDropped, match="NOT_GRANTED"):
        holding(claim, chat, [thinks(), says("Hello.")])
    with claim_on(member, chat, effects=["EFFECT_READ"]) as claim:
        assert items_of(claim, chat) == [without_id(says("Hello."))]


def test_a_limit_that_cuts_off_reasoning_takes_the_ids_that_need_it(member):
    chat = new_chat(member)
    session = holding(member, chat, [thinks(), CALL | {"id": "fc_1"}, OUTPUT])
    assert asyncio.run(session.get_items(2)) == [CALL, OUTPUT]


@pytest.mark.parametrize("cuts", [[0, 9], [0, 1, 3, 4, 7, 8, 9]], ids=["added at once", "added in steps"])
def test_each_pop_takes_one_item_and_leaves_earlier_reasoning(member, cuts):
    chat = new_chat(member)
    second = CALL | {"call_id": "c2", "id": "fc_2"}
    earlier = [user("one"), thinks("first"), says("One."), user("two")]
    items = [*earlier, thinks("second", 2), CALL | {"id": "fc_1"}, second, OUTPUT, thinks("third", 3)]
    for start, end in itertools.pairwise(cuts):
        session = holding(member, chat, items[start:end])

    while items:
        assert asyncio.run(session.get_items()) == items
        if items == earlier:
            assert items_of(member, chat) == earlier
        assert asyncio.run(session.pop_item()) == items.pop()
    assert asyncio.run(session.pop_item()) is None


def test_reasoning_leaves_the_journal_with_its_answer_and_returns_if_that_is_added_again(member):
    chat, items = new_chat(member), [user("one"), thinks("canary"), says("One.")]
    session = holding(member, chat, items)
    assert "canary" in state_of(member, chat)

    popped = asyncio.run(session.pop_item())
    assert "canary" not in state_of(member, chat)
    assert items_of(member, chat) == [user("one")]

    asyncio.run(session.add_items([popped]))
    assert items_of(member, chat) == items


def test_reasoning_about_a_message_that_was_retracted_meanwhile_is_not_stored(member):
    chat = new_chat(member)
    session = holding(member, chat, [user("canary")])
    assert asyncio.run(session.get_items()) == [user("canary")]
    append(member, chat, {"retraction": {"sequence": 1}})

    with pytest.warns(BlockDropped, match="SOURCE_WITHDRAWN"):
        asyncio.run(session.add_items([thinks("They said canary."), says("Noted.")]))

    assert "canary" not in state_of(member, chat)
    assert items_of(member, chat) == [without_id(says("Noted."))]


def test_a_tenant_that_refuses_blocks_keeps_the_answer(client, operator):
    name = uuid.uuid4().hex
    TenantServiceStub(operator).CreateTenant(CreateTenantRequest(name=name, administrator_subject="admin"))
    with Client(Config.from_env("operator")) as operators:
        retention = RetentionServiceStub(operators.workload(name))
        policy = retention.GetRetentionPolicy(GetRetentionPolicyRequest()).policy
        policy.refuses_provider_blocks = True
        retention.UpdateRetentionPolicy(UpdateRetentionPolicyRequest(policy=policy))
    member = client.member(name, "designer")

    with pytest.warns(BlockDropped, match="refuses"):
        holding(member, "mine", [thinks(), says("Hello.")])

    assert items_of(member, "mine") == [without_id(says("Hello."))]


def test_a_tenants_own_pattern_leaves_the_bookkeeping_alone(client):
    tenant = f"t{uuid.uuid4().hex}"
    custody("tenant", "create", tenant, "--admin", "ana")
    custody("redaction", "set", "--tenant", tenant, "--as", "ana", "--authored", "all", "--pattern", "code=[0-9]{3}")
    member = client.member(tenant, "ana")
    picture = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
    reasoning = {"type": "reasoning", "id": "rs_a", "summary": []}
    items = [user([{"type": "input_text", "text": "a"}] * 101 + [picture]), reasoning, CALL | {"id": "fc_a"}, OUTPUT]

    holding(member, "chat", [*items, assistant("room 101")])

    assert items_of(member, "chat") == [*items, assistant("room [REDACTED:code]")]


def test_reasoning_about_a_first_question_that_was_retracted_meanwhile_is_not_stored(member):
    session = JournalSession(member, "new")
    assert asyncio.run(session.get_items()) == []
    asyncio.run(session.add_items([user("said by mistake")]))
    append(member, asyncio.run(session.conversation_id()), {"retraction": {"sequence": 1}})

    with pytest.warns(BlockDropped, match="SOURCE_WITHDRAWN"):
        asyncio.run(session.add_items([{"type": "reasoning", "id": "rs_1", "summary": []}, assistant("Noted.")]))

    assert items_of(member, "new") == [assistant("Noted.")]
