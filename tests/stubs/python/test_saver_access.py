"""Who reaches a thread of CustodySaver, and that what is taken away stays away."""

import asyncio
import uuid

import pytest
from actions import new_chat, say
from custody import Client, Config, CustodyError
from custody.adapters.langgraph import CustodySaver
from custody.journal.v1.claims_pb2 import ClaimRunRequest, CompleteRunRequest
from custody.journal.v1.claims_pb2_grpc import ClaimServiceStub
from custody.journal.v1.entries_pb2 import AppendEntriesRequest
from custody.journal.v1.entries_pb2_grpc import EntryServiceStub
from custody.journal.v1.runs_pb2 import StartTurnRequest
from custody.journal.v1.runs_pb2_grpc import RunServiceStub
from graphs import asking, echo, records, said, stored, tell, thread
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command


def retract_first(member, chat):
    request = AppendEntriesRequest(conversation_id=chat, entries=[{"retraction": {"sequence": 1}}])
    EntryServiceStub(member).AppendEntries(request)


@pytest.fixture
def chat(member):
    chat = new_chat(member)
    say(member, chat, "a regret")
    return chat


@pytest.fixture
def claim(member, chat):
    resource = {"kind": "RESOURCE_KIND_CONVERSATION", "id": chat}
    grant = {"allowances": [{"resource": resource, "effects": ["EFFECT_READ", "EFFECT_WRITE"]}]}
    run = RunServiceStub(member).StartTurn(StartTurnRequest(conversation_id=chat, grant=grant)).run
    with Client(Config.from_env("worker")) as worker:
        claimed = ClaimServiceStub(worker.workload()).ClaimRun(ClaimRunRequest(tenant="local", run_id=run.id))
        yield worker.claim("local", claimed.claim.token)


def test_a_thread_is_private_to_its_member_even_in_a_shared_conversation(client, member):
    guest = str(uuid.uuid4())
    chat = new_chat(member, guest)
    for config in (thread(), thread(chat)):
        tell(echo(CustodySaver(member)), "mine", config)

        assert said(echo(CustodySaver(member)), config) == ["mine", "heard 1"]
        assert said(echo(CustodySaver(client.member("local", guest))), config) == []
    with pytest.raises(CustodyError, match="CONVERSATION_NOT_FOUND"):
        said(echo(CustodySaver(client.member("local", str(uuid.uuid4())), conversation_id=chat)))


@pytest.mark.parametrize("way", ["saver", "config", "thread_id"])
def test_a_retraction_empties_a_tied_thread_and_its_copy(member, chat, way):
    saver = CustodySaver(member, conversation_id=chat if way == "saver" else None)
    config = {"saver": thread(), "config": thread(conversation_id=chat), "thread_id": thread(chat)}[way]
    graph = echo(saver)
    tell(graph, "a regret", config)
    saver.copy_thread(config["configurable"]["thread_id"], "copy")
    assert said(graph, config) == said(graph, thread("copy")) == ["a regret", "heard 1"]

    retract_first(member, chat)

    assert said(graph, config) == said(graph, thread("copy")) == []
    assert tell(graph, "again", config) == ["again", "heard 1"]
    assert "a regret" not in stored(member, chat) + stored(member)


def test_a_thread_that_a_config_tied_is_found_by_its_id_alone(member, chat):
    config = thread(conversation_id=chat)
    asking(CustodySaver(member)).invoke({"messages": [("user", "Ship it")]}, config)

    [task] = asking(CustodySaver(member)).get_state(config, subgraphs=True).tasks
    assert task.state.next == ("node",)
    assert said(asking(CustodySaver(member))) == ["Ship it"]
    assert {it.config["configurable"]["conversation_id"] for it in CustodySaver(member).list(None)} == {chat}
    CustodySaver(member).delete_thread("chat")
    assert records(member, chat) == records(member) == []


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("removal", ["retraction", "deletion", "retraction in the first run"])
def test_a_run_under_way_cannot_store_again_what_was_taken_away(member, chat, removal, is_async, durability):
    saver = CustodySaver(member, conversation_id=chat)
    if "first run" not in removal:
        tell(echo(saver), "a regret")
        assert "a regret" in stored(member, chat)

    def run(graph, text):
        invoke = (lambda *args, **options: asyncio.run(graph.ainvoke(*args, **options))) if is_async else graph.invoke
        return invoke({"messages": [("user", text)]}, thread(), durability=durability)

    def meanwhile(state):
        if "retraction" in removal:
            retract_first(member, chat)
        else:
            CustodySaver(member, conversation_id=chat).delete_thread("chat")
        # Another run reads the thread through the same saver, and so learns of the new basis.
        assert said(echo(saver)) == []

    graph = StateGraph(MessagesState).add_sequence([meanwhile, ("inner", asking(None))]).add_edge(START, "meanwhile")
    with pytest.raises(CustodyError, match="SOURCE_WITHDRAWN"):
        run(graph.compile(saver), "a regret")

    assert "a regret" not in stored(member, chat)
    run(asking(saver), "anew")
    asking(saver).invoke(Command(resume="Ana"), thread())
    assert said(asking(saver)) == ["anew", "approved by Ana"]


@pytest.mark.parametrize("kind", ["name", "uuid", "conversation", "another conversation"])
def test_a_claims_thread_is_in_its_conversation_and_ends_with_the_claim(member, chat, claim, kind):
    ids = {"name": "chat", "uuid": str(uuid.uuid4()), "conversation": chat, "another conversation": new_chat(member)}
    config, graph = thread(ids[kind]), asking(CustodySaver(claim))
    graph.invoke({"messages": [("user", "Ship it")]}, config)
    assert len(list(CustodySaver(claim).list(None))) == len(list(CustodySaver(claim).list(config))) > 0

    ClaimServiceStub(claim).CompleteRun(CompleteRunRequest())

    with pytest.raises(CustodyError, match="CLAIM_LOST"):
        graph.invoke(Command(resume="the worker"), config)
    resumed = asking(CustodySaver(member, conversation_id=chat))
    resumed.invoke(Command(resume="Ana"), config)
    assert said(resumed, config) == ["Ship it", "approved by Ana"]
    assert records(member) == []
