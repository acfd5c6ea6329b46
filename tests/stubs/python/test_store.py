import asyncio
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from actions import eventually, new_chat
from custody import Client, Config, CustodyError
from custody.adapters.httpx import BrokerTransport
from custody.adapters.langgraph import MemoryStore
from custody.journal.v1.claims_pb2 import ClaimRunRequest
from custody.journal.v1.claims_pb2_grpc import ClaimServiceStub
from custody.journal.v1.projects_pb2 import AddProjectMemberRequest, CreateProjectRequest
from custody.journal.v1.projects_pb2_grpc import ProjectServiceStub
from custody.journal.v1.runs_pb2 import StartTurnRequest
from custody.journal.v1.runs_pb2_grpc import RunServiceStub
from custody.retrieval.v1.memories_pb2 import ListMemoriesRequest, SaveMemoryRequest
from custody.retrieval.v1.memories_pb2_grpc import MemoryServiceStub
from custody.retrieval.v1.search_pb2 import WaitUntilSearchableRequest
from custody.retrieval.v1.search_pb2_grpc import SearchServiceStub
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.base import GetOp, InvalidNamespaceError, PutOp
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


def test_a_value_loses_only_its_credentials(store):
    value = {"mail": ["press@example.com"], "file": "/srv/app/main.py", "card": 4111111111111111, "n": 1}
    store.put(("a",), "k", value | {"password": "hunter2"})
    assert store.get(("a",), "k").value == value | {"password": "[REDACTED:secret]"}


def test_names_come_back_exactly(store):
    keys = ["/skills/review/SKILL.md", "/skills/deploy/SKILL.md", "press@example.com", " a ", "A", "a", ""]
    for key in keys:
        store.put(("+44 20 7946 0958", "é"), key, {"key": key})
    assert store.list_namespaces() == [("+44 20 7946 0958", "é")]
    assert sorted((item.key, item.value["key"]) for item in store.search(())) == sorted(zip(keys, keys, strict=True))


@pytest.mark.parametrize(("namespace", "key"), [(("a",), "DB_PASSWORD=hunter2"), (("DB_PASSWORD=hunter2",), "k")])
def test_a_name_that_holds_a_credential_is_refused_and_nothing_stays(member, store, namespace, key):
    with pytest.raises(ValueError, match="opaque id"):
        store.put(namespace, key, {"n": 1})
    assert not memories(member)


def test_a_batch_with_a_bad_label_does_nothing(member, store):
    with pytest.raises(InvalidNamespaceError):
        store.batch([PutOp(("a",), "k", {"n": 1}), GetOp(("a.b",), "k")])
    assert not memories(member)


def test_a_dotted_filter_key_is_a_path_unless_a_field_has_that_name(store):
    store.put(("a",), "nested", {"user": {"home": {"floor": 3}}})
    store.put(("a",), "literal", {"user.home.floor": 4})
    store.put(("a",), "neither", {"user": "home"})
    found = store.search(("a",), filter={"user.home.floor": {"$gte": 3}})
    assert sorted(item.key for item in found) == ["literal", "nested"]


def test_a_query_looks_only_at_the_indexed_fields(member):
    store = MemoryStore(member, index={"fields": ["title"]})
    value = {"title": "green tea", "parts": [{"a": "red truck", "b": {"c": "old piano"}}, {"a": "wet dog"}]}
    for key, index in [("usual", None), ("last", ["parts[-1].a"]), ("both", ["parts[*].{a,b.c}"])]:
        store.put(("a",), key, value, index=index)

    def exact(query):
        return sorted(item.key for item in store.search(("a",), query=query) if item.score > 0.99)

    queries = ["green tea", "wet dog", "red truck", "old piano"]
    assert [exact(query) for query in queries] == [["usual"], ["both", "last"], ["both"], ["both"]]


def test_with_an_index_configuration_unindexed_items_come_last_with_no_score(member):
    store = MemoryStore(member, index={"fields": ["title"]})
    store.put(("a",), "indexed", {"title": "red truck"})
    store.put(("a",), "unindexed", {"title": "green tea"}, index=False)
    store.put(("a",), "untitled", {"body": "green tea"})
    found = [(item.key, item.score is None) for item in store.search(("a",), query="green tea")]
    assert found == [("indexed", False), ("untitled", True), ("unindexed", True)]


def test_a_filter_and_an_offset_reach_past_the_best_hundred(store):
    store.batch([PutOp(("a",), str(n), {"text": "green tea", "n": n}, index=["text"]) for n in range(105)])
    store.put(("a",), "truck", {"text": "red truck", "n": -1}, index=["text"])
    store.put(("a",), "coffee", {"text": "black coffee", "n": -2}, index=["text"])

    filtered = store.search(("a",), query="green tea", filter={"n": {"$lt": 0}})
    last = store.search(("a",), query="green tea", offset=104)

    assert [item.key for item in filtered] == ["coffee", "truck"]
    assert [(item.key, item.score) for item in last[1:]] == [(item.key, item.score) for item in filtered]
    assert last[0].score > last[1].score > last[2].score


def test_it_takes_over_an_item_that_the_released_store_saved(member, store):
    names = {"langgraph": "item", "langgraph.0": "a", "langgraph.depth": "1", "langgraph.name": "k"}
    memory = {"text": '{"drink": "tea"}', "metadata": names | {"langgraph.indexed": "yes"}}
    MemoryServiceStub(member).SaveMemory(SaveMemoryRequest(scope=OWN, memory=memory))

    assert [item.value for item in store.search(("a",), query="tea")] == [{"drink": "tea"}]
    store.put(("a",), "k", {"drink": "coffee"})
    assert [item.value for item in store.search(("a",))] == [{"drink": "coffee"}]
    store.delete(("a",), "k")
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


@pytest.mark.parametrize(
    ("config", "asked", "is_extended"),
    [
        (None, None, False),
        (None, True, True),
        ({"default_ttl": 60}, None, True),
        ({"default_ttl": 60}, False, False),
        ({"refresh_on_read": False}, None, False),
    ],
)
def test_a_read_extends_an_items_life_as_the_call_or_the_configuration_says(member, config, asked, is_extended):
    store = MemoryStore(member, ttl=config)
    store.put(("a",), "k", {"n": 1}, **({} if config and "default_ttl" in config else {"ttl": 60}))
    for read in [
        lambda: store.get(("a",), "k", refresh_ttl=asked),
        lambda: store.search(("a",), refresh_ttl=asked)[0],
        lambda: store.search(("a",), query="n", refresh_ttl=asked)[0],
    ]:
        before = memories(member)[0].expire_time.ToNanoseconds()
        item = read()
        assert (memories(member)[0].expire_time.ToNanoseconds() > before) == is_extended
        assert item.updated_at == item.created_at


def test_a_worker_that_may_only_read_gets_an_item_without_extending_it(member, store):
    store.put(("a",), "k", {"n": 1}, ttl=60)
    before = memories(member)[0].expire_time
    grant = {"allowances": [{"resource": {"kind": "RESOURCE_KIND_MEMORIES"}, "effects": ["EFFECT_READ"]}]}
    run = RunServiceStub(member).StartTurn(StartTurnRequest(conversation_id=new_chat(member), grant=grant)).run
    with Client(Config.from_env("worker")) as worker:
        claim = ClaimServiceStub(worker.workload()).ClaimRun(ClaimRunRequest(tenant="local", run_id=run.id)).claim
        assert MemoryStore(worker.claim("local", claim.token)).get(("a",), "k", refresh_ttl=True).value == {"n": 1}
    assert memories(member)[0].expire_time == before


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
