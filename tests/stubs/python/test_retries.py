import asyncio
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import grpc
import pytest
from actions import custody, eventually, new_chat, say, saying, texts
from custody import Client, Config, CustodyError
from custody.audit.v1.trail_pb2 import ListEventsRequest
from custody.audit.v1.trail_pb2_grpc import TrailServiceStub
from custody.journal.v1.entries_pb2 import WatchEntriesRequest
from custody.journal.v1.entries_pb2_grpc import EntryServiceStub
from relay import Relay


def test_calls_outlast_a_restart_of_the_journal(subject):
    patient = Client(Config.from_env(), timeout=150, retries=100).member("local", subject)
    hasty = Client(Config.from_env(), retries=2).member("local", subject)
    chat = new_chat(patient)
    say(patient, chat, "before")
    watch = EntryServiceStub(patient).WatchEntries(WatchEntriesRequest(conversation_id=chat, after_sequence=0))

    subprocess.run(["stop-service", "journal"], check=True)
    with ThreadPoolExecutor() as threads:
        try:
            waiting = [
                threads.submit(next, watch),
                threads.submit(say, patient, chat, "blocking"),
                threads.submit(asyncio.run, EntryServiceStub(patient.aio).AppendEntries(saying(chat, "awaited"))),
            ]
            with pytest.raises(CustodyError) as failure:
                say(hasty, chat, "never")
            assert (failure.value.code(), failure.value.reason) == (grpc.StatusCode.UNAVAILABLE, None)
            assert not any(call.done() for call in waiting)
        finally:
            custody("up")
        watched, *_ = [call.result() for call in waiting]

    watch.cancel()
    assert watched.entries[0].message.text == "before"
    assert sorted(texts(patient, chat)) == ["awaited", "before", "blocking"]


def test_a_write_whose_answer_was_lost_is_made_once(member, subject):
    config = Config.from_env()
    with Relay(config.urls["journal"]) as relay, ThreadPoolExecutor() as threads:
        relayed = Client(replace(config, urls={"journal": relay.url})).member("local", subject)
        chat = new_chat(relayed)
        relay.mute()
        append = threads.submit(say, relayed, chat, "once")
        eventually(lambda: texts(member, chat))
        assert not append.done()
        relay.cut()
        assert append.result().head == 1
    assert texts(member, chat) == ["once"]


@pytest.fixture
def slow_audit():
    def restart(settings):
        overrides = Path(os.environ["CUSTODY_DIR"], "overrides")
        overrides.mkdir(exist_ok=True)
        (overrides / "audit.toml").write_text(settings)
        subprocess.run(["stop-service", "audit"], check=True)
        custody("up")

    restart("limits = { tenant_rate = 1 }")
    yield
    restart("")


def test_a_call_over_the_rate_waits_as_long_as_the_service_asks(slow_audit):
    def trail(retries):
        return TrailServiceStub(Client(Config.from_env(), retries=retries).member("local", "admin"))

    hasty, patient = trail(0), trail(1)
    with pytest.raises(CustodyError, match="RATE_LIMITED") as refusal:
        for _ in range(100):
            hasty.ListEvents(ListEventsRequest())
    assert refusal.value.retry_delay > 0
    assert patient.ListEvents(ListEventsRequest()).events


def test_replaced_certificates_need_no_new_client(subject, tmp_path):
    config, ca = Config.from_env(), tmp_path / "ca.crt"
    shutil.copy(Config.from_env("worker").certificate, ca)
    member = Client(replace(config, ca=ca), retries=1).member("local", subject)
    with pytest.raises(CustodyError, match="UNAVAILABLE"):
        new_chat(member)
    shutil.copy(config.ca, ca)
    assert say(member, new_chat(member), "hello").head == 1
