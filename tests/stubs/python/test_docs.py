"""Runs the code in the docs, as it stands there."""

import json
import os
import re
import subprocess
from pathlib import Path

from actions import new_chat, say
from custody.retrieval.v1.search_pb2 import WaitUntilSearchableRequest
from custody.retrieval.v1.search_pb2_grpc import SearchServiceStub
from provider import KEY, calls, says


def blocks(page, language):
    text = Path(os.environ["CUSTODY_SOURCE"], page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)


def output(command, folder=None, **variables):
    return subprocess.check_output(command, cwd=folder, env=os.environ | variables, text=True)


def test_the_tutorial_prints_what_it_shows(provider, tmp_path):
    page = "docs/tutorial.md"
    (tmp_path / "agent.py").write_text("\n".join(blocks(page, "python")))
    _install, *commands = blocks(page, "sh")
    fact = "The launch is in March. Questions go to press@example.com."
    provider.script = [[calls("remember", fact=fact)], [says("Noted.")], [says("In March.")]]

    shell = ["bash", "-euc", "\n".join(commands)]
    printed = output(shell, tmp_path, PROVIDER=provider.origin, PROVIDER_KEY=KEY, MODEL="small")

    [shown] = blocks(page, "text")
    assert printed.endswith(shown)
    assert [item["role"] for item in provider.requests[-1].body["input"]] == ["user", "assistant", "user"]


def test_the_adapters_examples_run(provider, binding_id):
    provider.script = [[says("Hello.")]]
    python = "\n".join(blocks("docs/adapters.md", "python"))
    assert output(["python", "-c", python], BINDING_ID=binding_id) == "Hello.\ndrink\n"


def test_the_tools_examples_run(outside, provider, binding_id):
    page = "docs/tools.md"
    [setup] = blocks(page, "sh")
    output(["bash", "-euc", setup], DOCUMENT_URL=outside.shop.url)
    provider.script = [[calls("orders_create", body={"item": "pencil"})], [says("Ordered.")]]
    python, typescript = ("\n".join(blocks(page, language)) for language in ["python", "ts"])

    assert output(["python", "-c", python], BINDING_ID=binding_id) == "Ordered.\npencil\n"

    printed = output(["node", "--input-type=module-typescript", "-e", typescript], "../typescript")
    assert "orders_create" in printed


def test_the_clients_examples_run():
    python, typescript = ("\n".join(blocks("docs/stubs.md", language)) for language in ["python", "ts"])
    assert output(["python", "-c", python]) == "Launch\n"
    assert output(["node", "--input-type=module-typescript", "-e", typescript], "../typescript") == "Launch\n"


def test_the_readmes_grpcurl_call_works_through_reflection(client):
    designer = client.member("local", "designer")
    chat = new_chat(designer)
    say(designer, chat, "We ship in March.")
    SearchServiceStub(designer).WaitUntilSearchable(WaitUntilSearchableRequest(conversation_id=chat))

    [command] = [block for block in blocks("README.md", "sh") if "grpcurl" in block]

    assert "We ship in March." in [hit["text"] for hit in json.loads(output(["bash", "-euc", command]))["hits"]]
