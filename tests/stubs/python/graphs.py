"""Graphs for the checkpointer's tests. As a program, `SUBJECT THREAD ANSWER` resumes an interrupted one."""

import json
import sys

from custody import Client, Config
from custody.adapters.langgraph import CustodySaver
from custody.journal.v1.state_pb2 import ListStateSpacesRequest, ReadStateRequest
from custody.journal.v1.state_pb2_grpc import StateServiceStub
from langchain_core.messages import AIMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt


def thread(thread_id="chat", **names):
    return {"configurable": {"thread_id": thread_id, **names}}


def one_node(node, saver=None, state=MessagesState):
    return StateGraph(state).add_node("node", node).add_edge(START, "node").compile(saver)


def echo(saver, state=MessagesState):
    return one_node(lambda state: {"messages": [AIMessage(f"heard {len(state['messages'])}")]}, saver, state)


def asking(saver):
    """It is interrupted inside a subgraph."""
    return one_node(one_node(lambda _: {"messages": [AIMessage(f"approved by {interrupt('Who?')}")]}), saver)


def tell(graph, text, config=None):
    return [message.content for message in graph.invoke({"messages": [("user", text)]}, config or thread())["messages"]]


def said(graph, config=None):
    return [message.content for message in graph.get_state(config or thread()).values.get("messages", [])]


def save(saver, values, config=None):
    """Stores a checkpoint that has these values, and returns its config."""
    versions = dict.fromkeys(values, 12345)
    checkpoint = empty_checkpoint() | {"channel_values": values, "channel_versions": versions}
    return saver.put(config or thread(), checkpoint, {}, versions)


def load(saver, config=None):
    return saver.get(config or thread())["channel_values"]


def records(caller, conversation_id=""):
    stub, found = StateServiceStub(caller), []
    for space in stub.ListStateSpaces(ListStateSpacesRequest(conversation_id=conversation_id)).spaces:
        request = ReadStateRequest(space=space, page_size=1000)
        while page := stub.ReadState(request):
            found += page.records
            if not page.next_page_token:
                break
            request.page_token = page.next_page_token
    return found


def stored(caller, conversation_id=""):
    """Returns all the keys and text of a member's state, without providers' blocks."""
    return "\n".join(record.key + record.text for record in records(caller, conversation_id))


if __name__ == "__main__":
    subject, thread_id, answer = sys.argv[1:]
    with Client(Config.from_env()) as client:
        graph = asking(CustodySaver(client.member("local", subject)))
        state = graph.invoke(Command(resume=answer), thread(thread_id))
    print(json.dumps([message.content for message in state["messages"]]))
