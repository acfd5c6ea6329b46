"""A LangGraph graph of one node that does nothing, which keeps its messages with PostgresSaver.

`THREAD FILE` reads {"database", "texts"}, adds each text to the thread, and prints the milliseconds that each took.
"""

import json
import sys
import time
from pathlib import Path

from langchain_core.messages import HumanMessage
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, MessagesState, StateGraph

if __name__ == "__main__":
    thread, path = sys.argv[1:]
    given = json.loads(Path(path).read_text(encoding="utf-8"))
    times = []
    with PostgresSaver.from_conn_string(given["database"]) as saver:
        saver.setup()
        builder = StateGraph(MessagesState).add_node("keep", lambda _: None).add_edge(START, "keep")
        graph = builder.compile(checkpointer=saver)
        for text in given["texts"]:
            started = time.perf_counter()
            state = graph.invoke(MessagesState(messages=[HumanMessage(text)]), {"configurable": {"thread_id": thread}})
            times.append((time.perf_counter() - started) * 1000)
    if len(state["messages"]) != len(times):
        sys.exit("the thread lacks some of its messages")
    json.dump(times, sys.stdout)
