import asyncio
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from actions import eventually
from custody import CustodyError
from custody.adapters.httpx import BrokerTransport
from custody.adapters.langgraph import MemoryStore
from custody.journal.v1.projects_pb2 import AddProjectMemberRequest, CreateProjectRequest
from custody.journal.v1.projects_pb2_grpc import ProjectServiceStub
from custody.retrieval.v1.memories_pb2 import ListMemoriesRequest, SaveMemoryRequest
from custody.retrieval.v1.memories_pb2_grpc import MemoryServiceStub
from custody.retrieval.v1.search_pb2 import WaitUntilSearchableRequest
from custody.retrieval.v1.search_pb2_grpc import SearchServiceStub
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from openai import OpenAI
from provider import says

OWN = {"own": True}


@pytest.fixture
def store(member):
    return MemoryStore(member)


def memories(member):
    return MemoryServiceStub(member).ListMemories(ListMemoriesRequest(scope=OWN)).memories


def test_a_graph_recalls_by_meaning_what_an_earlier_run_stored(member, provider, binding_id):
    model = OpenAI(api_key="unused", http_client=httpx2.Client(transport=BrokerTransport(member, binding_id)))

    def answer(state, runtime):
        said = state["messages"][-1].content
        known = [item.value["fact"] for item in runtime.store.search(("facts",), query=said, limit=1)]
        reply = model.responses.create(model="small", instructions=" ".join(known), input=said).output_text
        runtime.store.put(("facts",), str(uuid.uuid4()), {"fact": reply})
        return {"messages": [("assistant", reply)]}

    def graph():
        return StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile(store=MemoryStore(member))

    provider.script = [[says("Prefers green tea.")], [says("Drives a red truck.")], [says("Sencha.")]]
    for said in ["I like green tea.", "I have a truck."]:
        graph().invoke({"messages": [said]})
    SearchServiceStub(member).WaitUntilSearchable(WaitUntilSearchableRequest(memory_scope=OWN))
    asyncio.run(graph().ainvoke({"messages": ["Which hot drink should I brew?"]}))

    assert provider.requests[-1].body["instructions"] == "Prefers green tea."


def test_it_answers_as_langgraphs_own_store_does(store):
    def answers(store):
        store.put(("a",), "one", {"n": 0})
        store.put(("a",), "one", {"n": 1, "in": {"tags": ["x"]}})
        store.put(("a", "b"), "one", {"n": 2, "text": 'é "quoted"\n\0'})
        store.put(("a", "b", "c"), "two", {"n": 3})
        store.put(("ab", "c"), "two", {"n": 4})
        store.put(("ab", "c"), "gone", {"n": 5})
        store.delete(("ab", "c"), "gone")
        filters = [None, {"n": 2}, {"n": {"$gt": 1, "$lte": 3}}, {"n": {"$ne": 3}}, {"in": {"tags": ["x"]}}]
        searches = [store.search(prefix, filter=wanted) for prefix in [(), ("a",), ("a", "b")] for wanted in filters]
        listings = [{}, {"prefix": ("a", "*")}, {"suffix": ("c",)}, {"max_depth": 1}, {"offset": 1, "limit": 2}]
        return (
            [store.get(("a",), "one").value, store.get(("a",), "two"), store.get(("ab", "c"), "gone")],
            [sorted((item.namespace, item.key, str(item.value)) for item in items) for items in searches],
            sorted(item.value["n"] for offset in (0, 3) for item in store.search((), limit=3, offset=offset)),
            [store.list_namespaces(**listing) for listing in listings],
        )

    assert answers(store) == answers(InMemoryStore())


def test_a_value_is_redacted_and_keeps_its_shape(store):
    store.put(("a",), "k", {"mail": ["press@example.com"], "password": "hunter2", "card": 4111111111111111, "n": 1})
    expected = {"mail": ["[REDACTED:email]"], "password": "[REDACTED:secret]", "card": "[REDACTED:card]", "n": 1}
    assert store.get(("a",), "k").value == expected


@pytest.mark.parametrize(("namespace", "key"), [(("a",), "press@example.com"), (("+44 20 7946 0958",), "k")])
def test_a_name_that_redaction_changes_is_refused_and_nothing_stays(member, store, namespace, key):
    with pytest.raises(ValueError, match="opaque id"):
        store.put(namespace, key, {"n": 1})
    assert not memories(member)


def test_writers_at_once_leave_one_memory_for_each_key(member, store):
    def put(key):
        together.wait()
        store.put(("a",), key, {"n": 1})

    together = threading.Barrier(3)
    with ThreadPoolExecutor(3) as threads:
        for key in ["x", "y", "z", "z"]:
            list(threads.map(put, [key] * 3))
    assert len(memories(member)) == 3


def test_other_memories_and_unindexed_items_stay_out_of_a_query(member, store):
    MemoryServiceStub(member).SaveMemory(SaveMemoryRequest(scope=OWN, memory={"text": "green tea"}))
    store.put(("a",), "hidden", {"text": "green tea"}, index=False)
    asyncio.run(store.aput(("a",), "found", {"text": "green tea"}))
    assert [item.key for item in store.search((), query="tea")] == ["found"]
    assert sorted(item.key for item in store.search(())) == ["found", "hidden"]


def test_an_item_expires(store):
    store.put(("a",), "k", {"n": 1}, ttl=60)
    assert store.get(("a",), "k").value == {"n": 1}
    store.put(("a",), "k", {"n": 2}, ttl=0.005)
    eventually(lambda: store.get(("a",), "k") is None)
    with pytest.raises(ValueError, match="ttl must be"):
        store.put(("a",), "k", {"n": 3}, ttl=0)


def test_a_projects_items_reach_its_members_and_no_other_scope(client, member):
    projects, subject = ProjectServiceStub(member), str(uuid.uuid4())
    project = projects.CreateProject(CreateProjectRequest(name="Launch")).project.id
    MemoryStore(member, project_id=project).put(("a",), "k", {"n": 1})
    guests = MemoryStore(client.member("local", subject), project_id=project)

    with pytest.raises(CustodyError, match="PROJECT_NOT_FOUND"):
        guests.get(("a",), "k")
    projects.AddProjectMember(AddProjectMemberRequest(project_id=project, subject=subject))
    assert guests.get(("a",), "k").value == {"n": 1}
    assert MemoryStore(member).get(("a",), "k") is None
