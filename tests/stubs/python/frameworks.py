"""Runs a scripted model's tool calls through each framework, and returns what the model is told."""

import asyncio
import json

import httpx2
from agents import Agent, OpenAIResponsesModel, Runner
from custody.adapters import agents, langchain
from custody.adapters.httpx import BrokerTransport
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from openai import AsyncOpenAI
from provider import says


class AgentsSdk:
    def __init__(self, provider, member, binding_id):
        self.provider, self._transport = provider, BrokerTransport(member, binding_id)
        self.tools = agents.broker_tools

    def use(self, tools, name, arguments=None, call_id="call_0"):
        call = {"type": "function_call", "call_id": call_id, "name": name, "arguments": json.dumps(arguments or {})}
        self.provider.script = [[call], [says("Done.")]]
        openai = AsyncOpenAI(api_key="unused", http_client=httpx2.AsyncClient(transport=self._transport))
        asyncio.run(Runner.run(Agent("assistant", model=OpenAIResponsesModel("small", openai), tools=tools), "Go."))
        return self.provider.requests[-1].body["input"][-1]["output"]


def graph_of(tools, name, arguments=None, call_id="call_0", **options):
    def model(_):
        return {"messages": [AIMessage("", tool_calls=[{"id": call_id, "name": name, "args": arguments or {}}])]}

    graph = StateGraph(MessagesState).add_sequence([("model", model), ("tools", ToolNode(tools))])
    return graph.add_edge(START, "model").compile(**options)


def content_of(state):
    message = state["messages"][-1]
    assert (message.status == "error") == message.content.startswith("Error: ")
    return message.content


class LangGraph:
    tools = staticmethod(langchain.broker_tools)

    def use(self, *call, **options):
        return content_of(graph_of(*call, **options).invoke({"messages": []}))


class AsyncLangGraph:
    def tools(self, caller, **options):
        return asyncio.run(langchain.abroker_tools(caller, **options))

    def use(self, *call, **options):
        return content_of(asyncio.run(graph_of(*call, **options).ainvoke({"messages": []})))
