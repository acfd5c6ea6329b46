"""What several tests do to the fleet."""

import subprocess
import time

from custody.journal.v1 import conversations_pb2, entries_pb2
from custody.journal.v1.conversations_pb2_grpc import ConversationServiceStub
from custody.journal.v1.entries_pb2_grpc import EntryServiceStub


def custody(*arguments):
    subprocess.run(["custody", *arguments], check=True)


_allowed = set()


def allow(*origins):
    """Each `--allow` replaces the last, so the origins of other fixtures are given again."""
    _allowed.update(origins)
    custody("up", *(f"--allow={origin}" for origin in sorted(_allowed)))


def eventually(condition):
    """The test's own timeout bounds the wait."""
    while not (result := condition()):
        time.sleep(0.05)
    return result


def new_chat(owner, *contributors):
    stub = ConversationServiceStub(owner)
    chat = stub.CreateConversation(conversations_pb2.CreateConversationRequest()).conversation.id
    for subject in contributors:
        role = conversations_pb2.PARTICIPANT_ROLE_CONTRIBUTOR
        stub.ShareConversation(
            conversations_pb2.ShareConversationRequest(conversation_id=chat, subject=subject, role=role)
        )
    return chat


def saying(chat, text, **fields):
    entry = {"message": {"role": "MESSAGE_ROLE_USER", "text": text}}
    return entries_pb2.AppendEntriesRequest(conversation_id=chat, entries=[entry], **fields)


def say(caller, chat, text, **fields):
    return EntryServiceStub(caller).AppendEntries(saying(chat, text, **fields))


def entries(caller, chat):
    return EntryServiceStub(caller).ListEntries(entries_pb2.ListEntriesRequest(conversation_id=chat)).entries


def texts(caller, chat):
    return [entry.message.text for entry in entries(caller, chat) if entry.HasField("message")]
