"""What CustodySaver makes of values: they come back as LangGraph's serializer gives them, less their credentials."""

import base64
import dataclasses
import datetime
import decimal
import enum
import ipaddress
import pathlib
import random
import re
import uuid
from collections import deque, namedtuple

import numpy
import pydantic
import pytest
from actions import custody
from custody.adapters.langgraph import CustodySaver
from graphs import asking, load, said, save, stored, thread
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, ToolMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command, Interrupt, Overwrite, Send

KEY = "sk-proj-Zx81Qm4Lw7Rt2Vb9Nc3Kd6Hs"
MARKER = "[REDACTED:secret]"
Point = namedtuple("Point", "x y")


class Colour(enum.Enum):
    RED = "red"


class Login(pydantic.BaseModel):
    user: str
    password: int | str | None = None


@dataclasses.dataclass
class Box:
    content: object


VALUES = {
    "simple": [None, True, 1, 1.0, -0.0, 2**63, float("inf"), float("nan"), "", "é\0\n😀", (1, (2,)), [], {}],
    "none": None,
    "bytes": [b"", b"text", bytes(range(256)), "wide".encode("utf-16"), b"\x89PNG\r\n\x1a\n\0\1"],
    "buffer": bytearray(b"\xff\0"),
    "keys": {1: "a", "1": "b", None: "c", (1, "x"): "d", b"k": "e", "$": "f", "$ref": "g", "$=1": "h", "value": 1},
    "typed keys": {uuid.UUID(int=7): 1, Colour.RED: 2, datetime.date(2026, 1, 2): 3},
    "$ref": [{"$items": "x" * 2000}, {"$block": "y", "$": ["z"] * 900}],
    "times": [datetime.datetime(2026, 1, 2, tzinfo=datetime.UTC), datetime.time(3), datetime.timedelta(days=1)],
    "library": [
        uuid.uuid4(),
        decimal.Decimal("1.10"),
        pathlib.Path("a/b"),
        re.compile("a+"),
        ipaddress.ip_address("::1"),
    ],
    "collections": [{1, 2}, frozenset("a"), deque([1]), Point(1, 2), Colour.RED, Login(user="a"), Box(Box({3}))],
    "graph": [Send("node", {"a": [HumanMessage("hi")]}), Interrupt("why", id="1"), Command(goto="a"), Overwrite([1])],
    "messages": [
        HumanMessage("hi", name="ana", extra=1),
        AIMessage("", tool_calls=[{"name": "find", "args": {"q": 1}, "id": "1"}]),
        AIMessageChunk("par"),
        ToolMessage("found", tool_call_id="1", artifact=Box(1)),
        "not a message",
    ],
    "long": [list(range(5000)), {f"name {number}": number for number in range(900)}, ["word " * 300] * 300],
}


def test_values_come_back_as_langgraphs_serializer_gives_them(member):
    saver, serde = CustodySaver(member), JsonPlusSerializer()
    save(saver, VALUES)

    for values in (load(saver), load(saver), load(CustodySaver(member))):
        for name, value in VALUES.items():
            assert repr(values[name]) == repr(serde.loads_typed(serde.dumps_typed(value)))


def test_the_serializer_decides_which_classes_load_and_nothing_is_pickled(member):
    save(CustodySaver(member), {"box": Box(1)})
    strict = CustodySaver(member, serde=JsonPlusSerializer(allowed_msgpack_modules=None, pickle_fallback=True))

    assert load(strict) == {"box": {"content": 1}}
    assert load(strict.with_allowlist([(Box.__module__, "Box")])) == {"box": Box(1)}
    with pytest.raises(TypeError, match="pickle"):
        save(strict, {"other": object()})


def test_credentials_go_from_every_kind_of_value(member):
    saver, long = CustodySaver(member), "hunter2" * 200
    values = {
        "messages": [HumanMessage(f"use {KEY}")],
        "password": "hunter2",
        "nested": Box({"password": b"hunter2", 1: {KEY}, KEY: 1, (KEY,): 2}),
        "number": Login(user="ana", password=98765432),
        "declared": pydantic.SecretStr("hunter2"),
        "long": [{"password": long}, {"name": "DB_PASSWORD", "value": long}],
        "bytes": [KEY.encode(), b"\xff\0 " + KEY.encode(), KEY.encode("utf-16"), KEY.encode("utf-16-le")],
    }
    config = save(saver, values, thread(api_key=KEY))
    saver.put_writes(config, [("password", "hunter2"), ("__error__", ValueError(KEY))], "task")

    assert not re.search(f"{KEY}|hunter2|98765432", stored(member).replace(r"\u0000", ""))
    for found in (saver.get_tuple(config), CustodySaver(member).get_tuple(config)):
        loaded = found.checkpoint["channel_values"]
        assert not re.search(f"{KEY}|hunter2", repr(found))
        assert loaded["messages"] == [HumanMessage(f"use {MARKER}")]
        assert loaded["password"] == loaded["number"].password == loaded["declared"].get_secret_value() == MARKER
        assert loaded["bytes"][:3] == [
            MARKER.encode(),
            b"\xff\0 " + MARKER.encode(),
            "\ufeff".encode("utf-16-le") + MARKER.encode("utf-16-le"),
        ]
        assert found.checkpoint["channel_versions"]["password"] == 12345
        assert ("task", "password", MARKER) in found.pending_writes


def test_text_and_pictures_may_be_larger_than_a_record(member):
    picture = b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(2_200_000)
    # By chance, base64 can spell something that looks like a key.
    encoded = base64.b64encode(picture[:3000]).decode() + "+AIza" + "Sy0Ab1Cd2" * 4 + "/AA"
    url = f"data:image/png;base64,{encoded}{base64.b64encode(picture).decode()}"
    message = HumanMessage([{"type": "image_url", "image_url": {"url": url}}])
    log = f"{'the build went well. ' * 40}password: hunter2\n" * 2600

    save(CustodySaver(member), {"messages": [message], "file": picture, "log": log})

    expected = {"messages": [message], "file": picture, "log": log.replace("hunter2", MARKER)}
    loaded = load(CustodySaver(member))
    assert [name for name in expected if loaded[name] != expected[name]] == []


@pytest.mark.parametrize(
    "thread_id", ["", KEY, "password=hunter2", "long " * 1000, "a\0b/😀", "\ud800", 7], ids=range(7)
)
def test_any_thread_id_works(member, thread_id):
    config = save(CustodySaver(member), {"a": 1}, thread(thread_id, checkpoint_ns="get_token:1f0a9c3be77d"))

    found = CustodySaver(member).get_tuple(config)

    assert (found.config, found.checkpoint["channel_values"]) == (config, {"a": 1})
    [listed] = CustodySaver(member).list(None)
    assert listed.config["configurable"]["checkpoint_ns"] == "get_token:1f0a9c3be77d"
    assert not re.search(f"{KEY}|hunter2", stored(member))


def test_a_tenants_own_rules_leave_the_bookkeeping_alone(client):
    tenant = f"t{uuid.uuid4().hex}"
    custody("tenant", "create", tenant, "--admin", "ana")
    custody("redaction", "set", "--tenant", tenant, "--as", "ana", "--authored", "all", "--pattern", "code=[0-9]{3}")
    member, config = client.member(tenant, "ana"), thread("kim@example.com")

    asking(CustodySaver(member)).invoke({"messages": [("user", "room 101")]}, config)
    asking(CustodySaver(member)).invoke(Command(resume="Ana"), config)

    assert said(asking(CustodySaver(member)), config) == ["room [REDACTED:code]", "approved by Ana"]
    assert {it.config["configurable"]["thread_id"] for it in CustodySaver(member).list(None)} == {"kim@example.com"}


def test_an_array_comes_back_whole_and_an_array_of_strings_loses_its_credentials(member):
    clean = [numpy.arange(6.0).reshape(2, 3), numpy.array([["a", "é😀"], ["", "b"]]).T, numpy.array([b"a\0b", b"\xff"])]
    pasted = ["hello", "password=hunter2"]
    save(CustodySaver(member), {"clean": clean, "pasted": [numpy.array(pasted), numpy.array(pasted, dtype="S")]})

    loaded = load(CustodySaver(member))

    assert [(it.dtype, it.tolist()) for it in loaded["clean"]] == [(it.dtype, it.tolist()) for it in clean]
    for array in loaded["pasted"]:
        greeting, redacted = array.astype(str).tolist()
        assert greeting == "hello" and redacted.startswith("password=") and "hunter2" not in redacted
