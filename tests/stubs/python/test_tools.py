"""The broker's operations as tools of the Agents SDK and of LangChain."""

import asyncio
import copy
import json
import re
import subprocess
from dataclasses import asdict

import pytest
from actions import custody, new_chat
from custody import CustodyError
from custody.adapters import SourceUnreadable, agents, langchain
from custody.adapters._tools.mcp import read_result
from custody.journal.v1.claims_pb2 import CompleteRunRequest
from custody.journal.v1.claims_pb2_grpc import ClaimServiceStub
from frameworks import AgentsSdk, AsyncLangGraph, LangGraph, content_of, graph_of
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

PENCIL = {"body": {"item": "pencil", "count": 1}}


@pytest.fixture
def agents_sdk(provider, member, binding_id):
    return AgentsSdk(provider, member, binding_id)


@pytest.fixture(params=["agents", "langgraph", "async langgraph"])
def framework(request, agents_sdk):
    return {"agents": agents_sdk, "langgraph": LangGraph(), "async langgraph": AsyncLangGraph()}[request.param]


@pytest.fixture
def shop(outside, tenant):
    outside.shop.source = tenant.add_shop(outside.shop.url)
    return outside.shop


@pytest.fixture
def notes(outside, tenant):
    notes = outside.notes["stateless-events"]
    notes.source = tenant.add_notes(notes)
    return notes


@pytest.fixture
def kim(tenant):
    return tenant.member("kim")


def names(tools):
    return [tool.name for tool in tools]


def test_a_provider_is_given_each_operations_name_description_and_schema(agents_sdk, shop, kim):
    agents_sdk.use(asyncio.run(agents.abroker_tools(kim.caller)), "orders_list")

    sent = agents_sdk.provider.requests[0].body["tools"]
    converted = [convert_to_openai_tool(tool)["function"] for tool in copy.deepcopy(langchain.broker_tools(kim.caller))]
    assert [tool["strict"] for tool in sent] == [False] * 4
    for tools in (sent, converted):
        by_name = {tool["name"]: tool for tool in tools}
        assert set(by_name) == {"orders_list", "orders_create", "samples_get", "echo_query"}
        assert "Places an order." in by_name["orders_create"]["description"]
        assert by_name["orders_create"]["parameters"]["properties"]["body"]["required"] == ["item"]


def test_a_listing_is_paged_narrowed_and_limited(tenant, shop, kim):
    large = tenant.add_shop(f"{shop.url}?many=150")
    everything = names(langchain.broker_tools(kim.caller))
    assert len(set(everything)) == len(everything) == 158
    assert all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in everything)
    assert len(langchain.broker_tools(kim.caller, source_id=large)) == 154
    assert names(langchain.broker_tools(kim.caller, limit=120)) == everything[:120]
    assert names(langchain.broker_tools(kim.caller, query="sample", source_id=shop.source)) == ["samples_get"]
    with pytest.raises(CustodyError, match="CONVERSATION_NOT_FOUND"):
        langchain.broker_tools(kim.caller, conversation_id=new_chat(tenant.admin.caller))
    with pytest.raises(TypeError, match="source"):
        langchain.broker_tools(kim.caller, source=large)


def test_a_source_that_cannot_be_read_is_reported(shop, kim):
    shop.has_document, reported = False, []
    # A new broker has no copy of the document.
    subprocess.run(["stop-service", "credential-broker"], check=True)
    custody("up")
    with pytest.warns(SourceUnreadable, match=shop.source):
        assert agents.broker_tools(kim.caller) == []
    agents.broker_tools(kim.caller, on_unreadable=reported.append)
    assert reported == [[shop.source]]


def test_a_repeated_write_is_sent_once_and_a_reused_call_id_is_not_a_repeat(framework, shop, kim):
    def order(arguments, call_id="call_0", **options):
        return framework.use(framework.tools(kim.caller, **options), "orders_create", arguments, call_id=call_id)

    tools = framework.tools(kim.caller)
    assert framework.use(tools, "orders_list") == "None."
    assert order(PENCIL) == "Order 1."

    repeat = order({"body": {"count": 1, "item": "pencil"}})

    assert re.fullmatch(r"This call was already sent .* It succeeded\. Its reply was not kept\.", repeat)
    assert order({"body": {"item": "pen"}}) == "Order 2."
    assert order(PENCIL, "call_1") == "Order 3."
    assert order(PENCIL, conversation_id=new_chat(kim.caller)) == "Order 4."
    assert framework.use(tools, "orders_list") == "pencil, pen, pencil, pencil"


def test_a_claim_gets_its_grants_tools_and_credential_until_it_is_lost(framework, notes, kim):
    connection = kim.connect(notes.source)
    with kim.claim("whoami", "notes/add", credential_id=connection.id) as claim:
        tools = framework.tools(claim)
        assert sorted(names(tools)) == ["notes_add", "whoami"]
        assert framework.use(tools, "whoami") == "kim"
        assert framework.use(tools, "notes_add", {"text": "milk"}) == "Added milk."
        assert "already sent" in framework.use(tools, "notes_add", {"text": "milk"})

        ClaimServiceStub(claim).CompleteRun(CompleteRunRequest())

        with pytest.raises(Exception, match="CLAIM_LOST"):
            framework.use(tools, "notes_add", {"text": "eggs"})
    assert notes.added == ["milk"]


def test_replies_are_readable_and_bounded(framework, shop, kim):
    tools = framework.tools(kim.caller, max_characters=100)
    expected = {
        "missing": "Error: HTTP 404\nNo such order.",
        "empty": "HTTP 204",
        "moved": "Error: HTTP 301, Location: /elsewhere",
        "binary": "[Not shown: application/octet-stream, 256 bytes]",
        "latin": "café",
        "long": f"{'é' * 100}\n[Cut off after 100 characters.]",
    }
    assert {kind: framework.use(tools, "samples_get", {"kind": kind}) for kind in expected} == expected
    assert "REPLY_BROKEN" in framework.use(tools, "samples_get", {"kind": "broken"})
    awkward = {"self": "a", "config": "b", "run_manager": "c"}
    assert json.loads(framework.use(tools, "echo_query", awkward)) == awkward


def test_refusals_go_to_the_model(framework, tenant, shop, kim):
    tools = framework.tools(kim.caller)
    assert re.match(r"Error: ARGUMENTS_INVALID: .*item", framework.use(tools, "orders_create", {"body": {}}))

    crashed = framework.use(tools, "orders_create", {"body": {"item": "crash"}})

    assert re.match(r"Error: HTTP 502\nBad gateway.\n.*Do not send it again", crashed)
    assert framework.use(tools, "orders_create", PENCIL, call_id="call_1").startswith("Error: OUTCOME_UNKNOWN")
    assert shop.orders == ["crash"]
    tenant.admin.run("source", "withdraw", shop.source, "orders/list")
    assert framework.use(tools, "orders_list").startswith("Error: OPERATION_NOT_FOUND")


def test_an_mcp_tool_asks_for_a_connection_and_then_gives_its_content(framework, outside, notes, kim):
    needs = []
    tools = framework.tools(kim.caller, on_connection_needed=lambda need: needs.append(need) or "Press Connect.")
    assert "must connect their account" in framework.use(framework.tools(kim.caller), "whoami")
    assert framework.use(tools, "notes_add", {"text": "milk"}) == "Error: Press Connect."

    connection = kim.connect(notes.source)

    assert framework.use(tools, "notes_add", {"text": "milk"}) == "Added milk."
    assert json.loads(framework.use(tools, "notes_count")) == {"count": 1}
    assert framework.use(tools, "draw") == "A chart.\n[Not shown: image, image/png]"
    assert re.fullmatch("Error: .*the notebook is full", framework.use(tools, "fail"))
    assert re.fullmatch("Error: This call was already sent .* It failed.*", framework.use(tools, "fail"))
    assert framework.use(tools, "sample").startswith("Error: SERVER_REQUEST_REFUSED")
    framework.use(tools, "notes_purge")
    outside.issuer.latest("kim").consent.is_revoked = True
    framework.use(tools, "whoami")
    assert [(need.source_id, need.credential_id, "purge" in need.scopes, need.tool_name) for need in needs] == [
        (notes.source, "", False, "notes_add"),
        (notes.source, connection.id, True, "notes_purge"),
        (notes.source, connection.id, False, "whoami"),
    ]


def test_a_named_credential_picks_the_account(notes, kim):
    accounts = {user: kim.connect(notes.source, user, another=True).id for user in ["home", "work"]}
    for user, credential_id in accounts.items():
        assert LangGraph().use(langchain.broker_tools(kim.caller, credential_id=credential_id), "whoami") == user


def test_a_graph_can_pause_for_consent_and_then_makes_the_call(notes, kim):
    tools = langchain.broker_tools(kim.caller, on_connection_needed=lambda need: interrupt(asdict(need)))
    graph = graph_of(tools, "notes_add", {"text": "milk"}, checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "1"}}
    [pause] = graph.invoke({"messages": []}, thread)["__interrupt__"]

    kim.connect(pause.value["source_id"], scopes=pause.value["scopes"])

    assert content_of(graph.invoke(Command(resume="The user declined."), thread)) == "Added milk."


def test_an_async_callback_is_awaited(agents_sdk, notes, kim):
    async def offer(need):
        return f"Connect {need.source_id}."

    tools = agents.broker_tools(kim.caller, on_connection_needed=offer)
    assert agents_sdk.use(tools, "whoami") == f"Error: Connect {notes.source}."


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ({"structuredContent": {"a": "é"}}, '{"a":"é"}'),
        ({"content": [{"text": "One found."}], "structuredContent": {"id": 1}}, 'One found.\n{"id":1}'),
        ({"content": [{"text": "1"}, {"text": "2"}], "structuredContent": {"result": [1, 2]}}, "1\n2"),
        ({"content": [], "structuredContent": {"result": []}}, '{"result":[]}'),
        ({"content": [{"type": "resource", "resource": {"uri": "a:b", "text": "Inside."}}]}, "Inside."),
        ({"content": [{"type": "resource", "resource": {"uri": "a:b", "blob": "AAAA"}}]}, "[Not shown: resource, a:b]"),
        ({"content": [None, {"type": "text", "text": 7}]}, "[Not shown: text]"),
    ],
)
def test_each_form_of_an_mcp_result_becomes_text(result, text):
    assert read_result(json.dumps(result).encode()) == (text, False)
