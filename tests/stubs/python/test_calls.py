import asyncio
import io
import os
import tarfile
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import grpc
import pytest
from actions import eventually, new_chat, say, saying, texts
from custody import Client, Config, CustodyError
from custody.audit.v1.trail_pb2 import ListEventsRequest
from custody.audit.v1.trail_pb2_grpc import TrailServiceStub
from custody.common.v1.diagnostics_pb2 import CountRecordsRequest
from custody.common.v1.diagnostics_pb2_grpc import DiagnosticsServiceStub
from custody.credential_broker.v1.bindings_pb2 import ListBindingsRequest
from custody.credential_broker.v1.bindings_pb2_grpc import BindingServiceStub
from custody.journal.v1.conversations_pb2 import ListParticipantsRequest
from custody.journal.v1.conversations_pb2_grpc import ConversationServiceStub
from custody.journal.v1.entries_pb2 import WatchEntriesRequest
from custody.journal.v1.entries_pb2_grpc import EntryServiceStub
from custody.retrieval.v1.search_pb2 import SearchRequest, WaitUntilSearchableRequest
from custody.retrieval.v1.search_pb2_grpc import SearchServiceStub
from custody.sandbox_snapshot.v1.snapshots_pb2 import ImportArchiveRequest, ReadFileRequest
from custody.sandbox_snapshot.v1.snapshots_pb2_grpc import SnapshotServiceStub


def test_the_installed_wheel_has_types_for_every_public_proto_and_no_other():
    source = Path(os.environ["CUSTODY_SOURCE"], "proto/custody")
    protos = [proto.relative_to(source) for proto in source.rglob("*.proto")]
    wanted = [f"{proto.with_suffix('')}_pb2.pyi" for proto in protos if proto.parts[0] != "fleet"]
    assert 0 < len(wanted) < len(protos)
    assert not files("custody").joinpath("fleet").is_dir()
    assert [name for name in [*wanted, "py.typed"] if not files("custody").joinpath(name).is_file()] == []


def test_the_journal_keeps_a_message_and_retrieval_finds_it(member):
    chat = new_chat(member)
    say(member, chat, "the launch moved to March")
    search = SearchServiceStub(member)
    search.WaitUntilSearchable(WaitUntilSearchableRequest(conversation_id=chat))
    assert [hit.text for hit in search.Search(SearchRequest(query="launch")).hits] == ["the launch moved to March"]


def test_a_snapshot_streams_in_and_a_file_streams_out(member):
    chat, archive, content = new_chat(member), io.BytesIO(), os.urandom(3 << 20)
    with tarfile.open(fileobj=archive, mode="w") as tar:
        file = tarfile.TarInfo("noise")
        file.size = len(content)
        tar.addfile(file, io.BytesIO(content))
    archive.seek(0)
    pieces = [ImportArchiveRequest(data=piece) for piece in iter(lambda: archive.read(1 << 20), b"")]
    pieces[0].header.conversation_id = chat
    snapshots = SnapshotServiceStub(member)
    snapshots.ImportArchive(iter(pieces))
    read = snapshots.ReadFile(ReadFileRequest(snapshot={"conversation_id": chat}, path=b"noise"))
    assert b"".join(response.data for response in read) == content


def test_the_broker_lists_the_operators_binding(member, binding_id):
    assert binding_id in [each.id for each in BindingServiceStub(member).ListBindings(ListBindingsRequest()).bindings]


def test_the_trail_has_a_new_chat(client, member):
    chat, trail = new_chat(member), TrailServiceStub(client.member("local", "admin"))
    events = eventually(lambda: trail.ListEvents(ListEventsRequest(resource_id=chat)).events)
    assert [event.resource_id for event in events] == [chat]


def test_a_common_rpc_goes_to_the_chosen_service(operator):
    def counted(caller):
        counts = DiagnosticsServiceStub(caller).CountRecords(CountRecordsRequest(tenant="local")).counts
        return {count.name for count in counts}

    assert "members" in counted(operator.at("journal")) - counted(operator.at("audit"))
    with pytest.raises(ValueError, match="choose one"):
        counted(operator)


@pytest.mark.parametrize("name", ["a%41b", "zoë 山田", "a+b/c@d, e"])
def test_a_subject_arrives_as_it_was_given(client, name):
    member = client.member("local", name)
    listed = ConversationServiceStub(member).ListParticipants(ListParticipantsRequest(conversation_id=new_chat(member)))
    assert [each.subject for each in listed.participants] == [name]


def test_a_refusal_has_its_code_reason_and_metadata(member):
    chat = new_chat(member)
    say(member, chat, "first")
    with pytest.raises(CustodyError) as refusal:
        say(member, chat, "late", expected_head=0)
    error = refusal.value
    assert (error.code(), error.reason, error.metadata) == (grpc.StatusCode.ABORTED, "HEAD_MOVED", {"head": "1"})


def test_a_message_sent_twice_is_two_requests_unless_it_has_an_id(member):
    chat, stub = new_chat(member), EntryServiceStub(member)
    for request in [saying(chat, "twice"), saying(chat, "once", request_id="mine")]:
        stub.AppendEntries(request)
        stub.AppendEntries(request)
    assert texts(member, chat) == ["twice", "twice", "once"]


def test_asyncio_calls_watch_and_fail_on_one_loop_after_another(member):
    async def converse():
        chat, stub = new_chat(member), EntryServiceStub(member.aio)
        watch = stub.WatchEntries(WatchEntriesRequest(conversation_id=chat))
        await anext(watch)
        await stub.AppendEntries(saying(chat, "hello"))
        seen = await anext(watch)
        watch.cancel()
        with pytest.raises(CustodyError, match="HEAD_MOVED"):
            await stub.AppendEntries(saying(chat, "late", expected_head=0))
        return seen.entries[0].message.text

    assert [asyncio.run(converse()) for _ in range(2)] == ["hello", "hello"]


def test_a_bad_configuration_says_what_is_wrong(monkeypatch):
    with pytest.raises(ValueError, match="not an https:// URL"):
        Client(replace(Config.from_env(), urls={"journal": "http://127.0.0.1"}))
    monkeypatch.delenv("CUSTODY_WORKER_KEY")
    with pytest.raises(ValueError, match="CUSTODY_WORKER_KEY is not set"):
        Config.from_env("worker")


def test_a_request_that_is_no_message_is_refused_at_once(member):
    with pytest.raises(TypeError, match="not a dict"):
        ConversationServiceStub(member).ListParticipants({})
