"""CustodySaver as a checkpointer: LangGraph's own suite, graphs, and pruning."""

import asyncio
import json
import operator
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict

import graphs
import pytest
from custody.adapters.langgraph import CustodySaver
from graphs import asking, echo, load, one_node, records, said, save, stored, tell, thread
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.conformance.capabilities import Capability
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt


def extend(notes, writes):
    return [*notes, *(note for write in writes for note in write)]


class Notes(TypedDict):
    notes: Annotated[list, DeltaChannel(extend, snapshot_frequency=5)]
    draft: str


def test_it_passes_the_whole_conformance_suite(member):
    @checkpointer_test(name="CustodySaver")
    async def saver():
        yield CustodySaver(member)

    results = asyncio.run(validate(saver)).results

    assert set(results) == {capability.value for capability in Capability}
    for name, result in results.items():
        assert (name, result.detected, result.failures, result.tests_skipped) == (name, True, [], 0)
    assert sum(result.tests_passed for result in results.values()) == 81


def test_an_interrupt_resumes_in_another_process(member, subject):
    graph = asking(CustodySaver(member))
    [question] = graph.invoke({"messages": [("user", "Ship it")]}, thread())["__interrupt__"]
    assert question.value == "Who?"

    printed = subprocess.check_output([sys.executable, graphs.__file__, subject, "chat", "Ana"])

    assert json.loads(printed) == said(graph) == ["Ship it", "approved by Ana"]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_graph_has_the_history_that_langgraphs_own_saver_gives_it(member, durability):
    class State(TypedDict):
        log: Annotated[list, operator.add]

    def work(number):
        return {"log": [f"{number} {interrupt('one')} {interrupt('two')}" if number == 3 else number]}

    builder = StateGraph(State).add_node(work)
    builder.add_conditional_edges(START, lambda _: [Send("work", number) for number in range(12)])

    async def history(new_saver):
        for given in [{"log": ["start"]}, Command(resume="a"), Command(resume="b", update={"log": ["more"]})]:
            await builder.compile(new_saver()).ainvoke(given, thread(), durability=durability)
        graph = builder.compile(new_saver())
        await graph.aupdate_state(thread(), {"log": ["edited"]}, as_node="work")
        return [(it.values, it.next, it.metadata) async for it in graph.aget_state_history(thread())]

    theirs = InMemorySaver()
    assert asyncio.run(history(lambda: CustodySaver(member))) == asyncio.run(history(lambda: theirs))


def test_a_long_thread_stores_each_message_once(member):
    graph = echo(CustodySaver(member))
    for number in range(40):
        # Every other turn is taken by a saver that has seen nothing yet.
        tell(graph if number % 2 else echo(CustodySaver(member)), f"question {number}.")

    assert said(echo(CustodySaver(member)))[::2] == [f"question {number}." for number in range(40)]
    text = stored(member)
    assert {(text.count(f"question {number}."), text.count(f'"heard {2 * number + 1}"')) for number in range(40)} == {
        (1, 1)
    }
    assert len(list(graph.get_state_history(thread()))) == 120


@pytest.mark.parametrize("others", [0, 300])
def test_a_message_that_is_changed_in_place_is_stored_again(member, others):
    rest = [HumanMessage(str(number)) for number in range(others)]
    saver, message = CustodySaver(member), HumanMessage("draft", id="1", additional_kwargs={"seen": [1]})
    first = save(saver, {"messages": [message, *rest]})
    message.additional_kwargs["seen"][0] = True
    second = save(saver, {"messages": [message, *rest]}, first)
    for _ in range(2):
        load(saver, first)["messages"][0].additional_kwargs["seen"].clear()

    seen = [load(saver, config)["messages"][0].additional_kwargs["seen"] for config in (first, second)]
    assert json.dumps(seen) == "[[1], [true]]"
    assert load(CustodySaver(member), second)["messages"] == [message, *rest]


def test_a_fork_leaves_the_first_branch_as_it_was(member):
    graph = echo(CustodySaver(member))
    tell(graph, "one")
    fork = graph.get_state(thread()).config
    tell(graph, "two")
    first = graph.get_state(thread()).config

    assert tell(graph, "other", fork) == ["one", "heard 1", "other", "heard 3"]
    assert said(graph, first) == ["one", "heard 1", "two", "heard 3"]


def test_threads_may_share_a_saver(member):
    graph = echo(CustodySaver(member))
    with ThreadPoolExecutor(6) as pool:
        last = pool.map(lambda name: [tell(graph, name, thread(name)) for _ in range(3)][-1], "abcdef")
    assert [texts[::2] for texts in last] == [[name] * 3 for name in "abcdef"]


def test_pruning_removes_the_text_that_only_old_checkpoints_held(member):
    saver = CustodySaver(member)
    graph = echo(saver)
    graph.invoke({"messages": [HumanMessage("a regret", id="regret")]}, thread())
    graph.update_state(thread(), {"messages": [RemoveMessage("regret")]})
    assert "a regret" in stored(member)

    CustodySaver(member).prune(["chat"])

    assert "a regret" not in stored(member)
    # This saver's cache still knows the message, under a key that is gone.
    graph.update_state(thread(), {"messages": [HumanMessage("a regret", id="regret")]})
    assert said(echo(CustodySaver(member))) == ["heard 1", "a regret"]
    saver.prune(["chat"], strategy="delete")
    assert records(member) == []


def test_a_thread_stays_whole_while_it_is_pruned(member):
    graph = echo(CustodySaver(member))
    with ThreadPoolExecutor(1) as pool:
        turns = pool.submit(lambda: [tell(graph, str(number)) for number in range(15)])
        for _ in range(15):
            CustodySaver(member).prune(["chat"])
    assert said(echo(CustodySaver(member))) == turns.result()[-1]
    assert len(turns.result()[-1]) == 30


@pytest.mark.parametrize("turns", [2, 5, 8])
def test_a_delta_channel_survives_pruning_copying_and_the_deletion_of_runs(member, turns):
    saver, runs = CustodySaver(member), [str(uuid.uuid4()) for _ in range(turns)]
    graph = one_node(lambda _: {"draft": "final"}, saver, Notes)
    for number, run in enumerate(runs):
        graph.invoke({"notes": [number], "draft": f"rough {number}"}, thread() | {"metadata": {"run_id": run}})
    assert "rough 0" in stored(member)

    def notes(thread_id="chat"):
        return one_node(lambda _: None, CustodySaver(member), Notes).get_state(thread(thread_id)).values["notes"]

    saver.delete_for_runs(runs[:1])
    assert "rough 0" not in stored(member)
    assert notes() == list(range(turns))
    for more in range(turns, turns + 2):
        saver.prune(["chat"])
        assert len(list(saver.list(thread()))) == 1
        assert "rough" not in stored(member)
        graph.invoke({"notes": [more]}, thread())
    saver.copy_thread("chat", "copy")
    assert notes() == notes("copy") == list(range(turns + 2))
