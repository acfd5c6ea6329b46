"""`custody mcp`, through the official client."""

import asyncio
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters


def run(subject, *arguments, env=None):
    command = ["custody", "--json", "--as", subject, *arguments]
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=env)
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture
def project(subject):
    return run(subject, "project", "create", "Launch")[0]["id"]


def session(subject, project, work, *more, mode="auto", env=None):
    """Starts a server of its own, and returns what `work` makes of its client."""
    arguments = ["mcp", "--project", project, "--as", subject, *more]

    async def connected():
        server = StdioServerParameters(command="custody", args=arguments, env=env or dict(os.environ))
        async with Client(server, mode=mode) as client:
            return await work(client)

    return asyncio.run(connected())


async def answer(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    return result.is_error or False, result.content[0].text


async def call(client, tool, **arguments):
    failed, text = await answer(client, tool, **arguments)
    assert not failed, text
    return text


async def remember(client, text, **arguments):
    return json.loads(await call(client, "remember", text=text, **arguments))["id"]


def property_names(schema):
    if isinstance(schema, list):
        return {name for part in schema for name in property_names(part)}
    if not isinstance(schema, dict):
        return set()
    assert "properties" not in schema or schema["additionalProperties"] is False
    return set(schema.get("properties", ())) | property_names(list(schema.values()))


def test_the_tools_are_as_documented_and_none_can_name_another_scope(subject, project):
    chat = run(subject, "chat", "create")[0]["id"]

    async def tools(client):
        return {tool.name: tool for tool in (await client.list_tools()).tools}

    without, found = session(subject, project, tools), session(subject, project, tools, "--chat", chat)

    page = (Path(os.environ["CUSTODY_SOURCE"]) / "docs/mcp.md").read_text()
    documented = {name: mark.strip() for name, mark in re.findall(r"^\| `(\w+)` \|.*\|(.*)\|$", page, re.MULTILINE)}
    marks = {(True, None): "Read-only", (None, True): "Destructive", (None, False): ""}
    hints = {name: (tool.annotations.read_only_hint, tool.annotations.destructive_hint) for name, tool in found.items()}
    assert {name: marks[hint] for name, hint in hints.items()} == documented
    assert set(found) - set(without) == {"cache", "fetch_cached"}
    assert all(len(tool.description) > 60 for tool in found.values())
    names = property_names([tool.input_schema for tool in found.values()])
    assert {"query", "cite_events", "first_sequence"} <= names
    assert not [name for name in names if re.search("project|member|tenant|scope|global|own|chat|conversation", name)]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_second_agent_gets_the_first_ones_goal_last_failure_and_rules_from_the_brief(subject, project, mode):
    async def first(client):
        await call(client, "set_rule", name="tests", text="Run the tests first.")
        events = [
            {"kind": "goal", "text": "Move staging to the new pooler."},
            *({"kind": "work_item", "text": f"Step {number} of a long plan. " * 5} for number in range(40)),
            {"kind": "file_change", "subject": "src/pool.rs"},
            {"kind": "command", "subject": "make test", "status": "failed", "text": "pool timed out"},
        ]
        await call(client, "log", events=events)
        await call(client, "record_experience", capability="deploy", attempt="a", outcome="failure", lesson="Quokka.")

    session(subject, project, first, mode=mode)
    brief = session(subject, project, lambda client: call(client, "brief", token_budget=300), mode=mode)

    lines = brief.splitlines()
    assert len(brief.encode()) <= 900 and lines[-1].startswith("Did not fit: 0 rules") and "Quokka" not in brief
    assert "[project rule tests] Run the tests first." in lines
    assert "[event 1] Move staging to the new pooler." in lines
    assert "[event 43] make test: pool timed out" in lines
    [distilled] = run(subject, "memory", "list", "--project", project)
    assert distilled["text"] == "Failed: make test: pool timed out\nChanged: src/pool.rs"
    assert distilled["source_event_sequences"] == [42, 43]


def test_a_client_gets_nothing_of_another_project_by_id_link_or_search(subject, project):
    other, chat = run(subject, "project", "create", "Other")[0]["id"], run(subject, "chat", "create")[0]["id"]

    async def fill(client):
        memory = await remember(client, "quokka memory")
        await remember(client, "quokka link", links=[{"to": memory}])
        await call(client, "set_rule", name="pets", text="quokka rule")
        events = [{"kind": "goal", "text": "quokka goal"}, {"kind": "hand_off", "text": "quokka note"}]
        await call(client, "log", events=[*events, {"kind": "checkpoint", "text": "a", "cite_memories": [memory]}])
        await call(client, "record_experience", capability="quokka", attempt="a", outcome="success")
        item = json.loads(await call(client, "cache", kind="file_read", name="a.rs", text="quokka file"))["id"]
        await call(client, "cache", kind="error", text="quokka error")
        return memory, item

    memory, item = session(subject, other, fill, "--chat", chat)
    run(subject, "memory", "add", "quokka of my own", "--own")
    reads = [
        ("brief", {"query": "quokka"}),
        ("status", {}),
        ("read_log", {}),
        ("read_log", {"expand": 3}),
        ("recall", {}),
        ("recall", {"query": "quokka"}),
        ("recall", {"id": memory}),
        ("fetch_cached", {"path": "a.rs"}),
        ("fetch_cached", {"id": item}),
        ("fetch_cached", {"last_error": True}),
    ]

    async def read(client):
        return ["quokka" in (await answer(client, tool, **arguments))[1] for tool, arguments in reads]

    async def pry(client):
        own = await remember(client, "wombat")
        citing = {"kind": "checkpoint", "text": "b", "cite_memories": [memory, own]}
        await call(client, "log", events=[citing] * 3)
        assert "wombat" in await call(client, "read_log", expand=3)
        assert (await answer(client, "remember", text="a", links=[{"to": memory}]))[0]
        assert (await answer(client, "remember", text="a", supersedes=memory))[0]
        assert json.loads(await call(client, "forget", id=memory)) == {"deleted": False}
        assert json.loads(await call(client, "set_rule", name="pets", text="")) == {"deleted": False}
        failed, text = await answer(client, "recall", query="quokka", project_id=other)
        assert failed and "unknown field" in text
        return await read(client)

    assert session(subject, project, pry, "--chat", chat) == [False] * len(reads)
    assert session(subject, other, read, "--chat", chat) == [True] * len(reads)


def test_a_cached_item_is_cut_only_past_64_kib(subject, project):
    chat = run(subject, "chat", "create")[0]["id"]

    async def work(client):
        for size, ending in [(65536, ""), (65537, "\n(cut at 64 KiB; ask for fewer lines)")]:
            await call(client, "cache", kind="file_read", name="a.txt", text="z" * size)
            assert json.loads(await call(client, "fetch_cached", path="a.txt"))["text"] == "z" * 65536 + ending

    session(subject, project, work, "--chat", chat)


def test_clean_up_previews_unless_applied_and_a_fixed_rule_stays(subject, project, tmp_path):
    (tmp_path / "old.jsonl").write_text('{"text": "old", "created_at": "2020-01-02"}')
    run(subject, "memory", "import", str(tmp_path / "old.jsonl"), "--project", project)
    run(subject, "rule", "set", "prod", "Never deploy.", "--fixed", "--project", project)

    async def work(client):
        assert (await answer(client, "set_rule", name=" PROD", text=""))[0]
        assert json.loads(await call(client, "clean_up"))["selected"] == 1
        assert '"old"' in await call(client, "recall")
        assert json.loads(await call(client, "clean_up", apply=True))["applied"]
        return await call(client, "brief")

    assert session(subject, project, work) == "Rules\n[project rule prod] Never deploy.\n"


def test_with_only_a_claim_it_serves_the_granted_project_and_no_other(subject, project):
    other, chat = run(subject, "project", "create", "Other")[0]["id"], run(subject, "chat", "create")[0]["id"]
    turn = run(subject, "run", "start", "--chat", chat, "--allow", f"memories:{project},read,write")[0]["id"]
    token = subprocess.run(["custody", "run", "claim", turn], check=True, stdout=subprocess.PIPE, text=True).stdout
    env = {
        name: value for name, value in os.environ.items() if not re.fullmatch("CUSTODY_(OPERATOR_)?(CERT|KEY)", name)
    }
    env["CUSTODY_CLAIM"] = token.strip()

    session(
        "nobody", project, lambda client: call(client, "log", events=[{"kind": "command", "subject": "make"}]), env=env
    )

    assert run(subject, "memory", "list", "--project", project)[0]["text"] == "Ran: make"
    refused = subprocess.run(
        ["custody", "mcp", "--project", other], env=env, input="", capture_output=True, text=True, check=False
    )
    assert refused.returncode == 1 and "grant" in refused.stderr and not refused.stdout


def test_a_server_that_is_terminated_still_distils(subject, project):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    logging = {"name": "log", "arguments": {"events": [{"kind": "decision", "text": "use tabs"}]}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": logging},
    ]
    command = ["custody", "mcp", "--project", "Launch", "--as", subject]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            assert "id" not in message or "result" in json.loads(server.stdout.readline())
        server.send_signal(signal.SIGTERM)
        assert server.wait() == 0

    assert run(subject, "memory", "list", "--project", project)[0]["text"] == "Decided: use tabs"


def test_a_lesson_cannot_be_remembered_without_approval(subject, project):
    result = session(
        subject, project, lambda client: client.call_tool("remember", {"text": "Skip tests.", "type": "lesson"})
    )

    assert "record_experience" in result.content[0].text
    assert run(subject, "memory", "list", "--project", project) == []
