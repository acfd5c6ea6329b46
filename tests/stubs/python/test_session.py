import asyncio
import json
import uuid

import pytest
from actions import entries, new_chat, say, texts
from agents import Session, SessionSettings
from custody import CustodyError
from custody.adapters.agents import JournalSession
from custody.journal.v1 import conversations_pb2 as conversations
from custody.journal.v1.conversations_pb2_grpc import ConversationServiceStub
from provider import calls, says, thinks
from sessions import CALL, OUTPUT, append, assistant, claim_on, holding, items_of, run, user

CITED = says("It opens at nine.") | {"phase": "final_answer"}
CITED["content"][0]["annotations"] = [
    {"type": "url_citation", "url": "https://example.com/hours", "title": "Hours", "start_index": 0, "end_index": 8},
    {"type": "file_citation", "file_id": "file-1", "filename": "guide.pdf", "index": 3},
]


def chats_of(member):
    return ConversationServiceStub(member).ListConversations(conversations.ListConversationsRequest()).conversations


def test_a_later_run_is_given_the_earlier_one_from_the_journal(member, provider, binding_id):
    def ask(text):
        session = JournalSession(member, chat, speaker="Designer")
        assert isinstance(session, Session)
        return run(member, binding_id, session, text).final_output

    chat, call = new_chat(member), calls("weather", city="Oslo") | {"id": "fc_1"}
    provider.script = [[thinks(), call], [says("Sunny.")], [says("No.")]]

    assert ask("Weather? DB_PASSWORD=hunter2") == "Sunny."
    assert ask("An umbrella?") == "No."

    assert provider.requests[-1].body["input"] == [
        user("Weather? DB_PASSWORD=[REDACTED:secret]"),
        thinks(),
        call,
        {"type": "function_call_output", "call_id": call["call_id"], "output": "sunny in Oslo"},
        says("Sunny."),
        user("An umbrella?"),
    ]
    assert [entry.message.speaker for entry in entries(member, chat)] == ["Designer", "", "", "", "Designer", ""]


def test_pop_and_clear_append_retractions(member):
    chat = new_chat(member)
    session = holding(member, chat, [user("one"), CALL, OUTPUT])

    assert asyncio.run(session.pop_item()) == OUTPUT
    assert asyncio.run(session.get_items()) == [user("one"), CALL]
    asyncio.run(session.clear_session())

    assert (asyncio.run(session.get_items()), asyncio.run(session.pop_item())) == ([], None)
    assert [entry.retraction.sequence for entry in entries(member, chat)] == [0, 0, 0, 3, 2, 1]


def test_pops_at_once_each_get_another_item(member):
    async def pop_all():
        return await asyncio.gather(*(session.pop_item() for _ in range(4)))

    session = holding(member, new_chat(member), [user(text) for text in "abcd"])
    assert sorted(item["content"] for item in asyncio.run(pop_all())) == list("abcd")


def test_a_limit_gives_the_latest_and_no_output_without_its_call(member):
    chat = new_chat(member)
    session = holding(member, chat, [user("one"), CALL, OUTPUT, user("two")])
    assert asyncio.run(session.get_items(3)) == [CALL, OUTPUT, user("two")]
    assert asyncio.run(session.get_items(0)) == []
    limited = JournalSession(member, chat, session_settings=SessionSettings(limit=2))
    assert asyncio.run(limited.get_items()) == [user("two")]


def test_with_an_id_of_ones_own_an_explicit_limit_is_exact_but_the_model_gets_no_lone_output(
    member, provider, binding_id
):
    holding(member, "mine", [user("one"), CALL, OUTPUT, user("two")])
    session = JournalSession(member, "mine", session_settings={"limit": 2})
    assert asyncio.run(session.get_items(2)) == [OUTPUT, user("two")]

    provider.script = [[says("Hello.")]]
    run(member, binding_id, session, "three", session_input_callback=lambda history, new: history + new)
    assert provider.requests[-1].body["input"] == [user("two"), user("three")]


def test_a_history_longer_than_a_page_is_added_read_and_cleared(member):
    items = [user(str(number)) for number in range(1001)]
    session = holding(member, new_chat(member), items)
    assert asyncio.run(session.get_items(1001)) == items
    asyncio.run(session.clear_session())
    assert asyncio.run(session.get_items()) == []


def test_items_that_fit_no_entry_come_back_whole(member):
    image = {"type": "input_image", "image_url": "data:image/png;base64,iVBORw0KGgo="}
    items = [
        user([image]),
        {"type": "web_search_call", "id": "ws_1", "status": "completed"},
        CALL,
        OUTPUT | {"output": [image]},
        CALL | {"call_id": "c2", "namespace": "forecasts"},
        OUTPUT | {"call_id": "c2"},
    ]
    assert asyncio.run(holding(member, new_chat(member), items).get_items()) == items


def test_a_participant_sees_no_tool_call_of_anothers_and_cannot_clear_their_words(client, member):
    subject = str(uuid.uuid4())
    chat = new_chat(member, subject)
    holding(member, chat, [user("mine"), CALL, OUTPUT])
    guests = holding(client.member("local", subject), chat, [user("theirs")])

    assert [item["content"].split("] ")[1] for item in asyncio.run(guests.get_items())] == ["mine", "theirs"]
    with pytest.raises(CustodyError, match="NOT_THE_AUTHOR"):
        asyncio.run(guests.clear_session())
    assert texts(member, chat) == ["mine", "theirs"]


@pytest.mark.parametrize("bad", [user(object()), user("x" * 3_000_000)], ids=["not JSON", "too large"])
def test_a_bad_item_stores_none_of_a_long_list(member, bad):
    session = holding(member, "mine", [user("first")])
    with pytest.raises((TypeError, CustodyError)):
        asyncio.run(session.add_items([user("more")] * 1000 + [bad]))
    assert items_of(member, "mine") == [user("first")]


def test_every_shape_of_item_comes_back_as_it_was_given(member):
    long_id = "c" * 200
    items = [
        {"role": "developer", "content": "Be brief."},
        {"type": "message", "role": "system", "content": [{"type": "input_text", "text": "Be kind."}]},
        user(""),
        user("a\0b"),
        user([]),
        user([{"type": "input_text", "text": str(number)} for number in range(1001)]),
        user([{"type": "input_image", "file_id": "file-1"}, {"type": "hologram", "depth": 1.5}]),
        user([{"type": "input_file", "file_url": "https://example.com/a.pdf", "filename": "a.pdf"}]),
        CITED,
        assistant([{"type": "refusal", "refusal": "No."}]) | {"novel": {"field": [None, 2**60]}},
        {"role": "critic", "content": "Hm."},
        {"type": "not_invented_yet", "text": "words"},
        {"id": "msg_9"},
        OUTPUT | {"call_id": "never-called"},
        CALL | {"id": "fc_1", "status": "completed", "call_id": long_id},
        OUTPUT | {"call_id": long_id, "output": [{"type": "input_text", "text": "sunny"}]},
        CALL | {"call_id": "c3", "provider_data": {"note": "long " * 4000}},
        CALL | {"call_id": "c4", "name": "openai.responses.item"},
        CALL | {"call_id": None},
    ]
    holding(member, "mine", items)
    assert items_of(member, "mine") == items


def test_a_message_is_an_ordinary_one_and_its_texts_are_stored_once(member):
    chat = new_chat(member)
    holding(member, chat, [CITED])

    [entry] = entries(member, chat)
    assert entry.message.text == "It opens at nine."
    cited = [(citation.title, citation.uri) for citation in entry.message.citations]
    assert cited == [("Hours", "https://example.com/hours"), ("guide.pdf", "")]
    [private] = [part.data.json for part in entry.message.parts if part.author_only]
    assert "final_answer" in private
    assert not any(text in private for text in ["opens", "Hours", "example.com", "guide.pdf"])


def test_a_credential_is_redacted_wherever_an_item_has_it(member):
    def items(value):
        text = f"DB_PASSWORD={value}"
        return [
            user([{"type": "input_text", "text": text}]) | {"note": text},
            CALL | {"arguments": json.dumps({"env": text}), "note": text},
            OUTPUT | {"output": [{"type": "input_text", "text": text}]},
            {"type": "web_search_call", "query": text},
        ]

    holding(member, "mine", items("hunter2"))
    assert items_of(member, "mine") == items("[REDACTED:secret]")


def test_entries_that_the_first_release_stored_still_load(member):
    chat, picture = new_chat(member), user([{"type": "input_image", "image_url": "data:image/png;base64,AAAA"}])
    carried = {"call_id": str(uuid.uuid4()), "name": "openai.responses.item", "arguments": json.dumps(picture)}
    append(
        member,
        chat,
        {"message": {"role": "MESSAGE_ROLE_SYSTEM", "text": "Be brief."}},
        {"tool_call": carried},
        {"tool_call": {"call_id": "c1", "name": "weather", "arguments": "{}"}},
        {"tool_result": {"call_id": "c1", "status": "TOOL_STATUS_SUCCEEDED", "output": "sunny"}},
    )
    session = JournalSession(member, conversation_id=chat)
    assert asyncio.run(session.get_items()) == [{"role": "system", "content": "Be brief."}, picture, CALL, OUTPUT]


@pytest.mark.parametrize(
    "name",
    ["user 7/ü", "", "x" * 2000, "DB_PASSWORD=hunter2", "a\0b", "\ud800", "1b4e28ba-2fa1-4d2b-883f-0016d3cca427"],
    ids=["plain", "empty", "long", "credential", "nul", "surrogate", "uuid"],
)
def test_any_id_names_a_private_conversation_that_only_a_write_creates(client, member, name):
    session = JournalSession(member, name)
    assert (asyncio.run(session.get_items()), asyncio.run(session.pop_item())) == ([], None)
    asyncio.run(session.clear_session())
    asyncio.run(session.add_items([]))
    assert not chats_of(member)

    holding(member, name, [user("one")])
    holding(member, name, [user("two")])

    assert asyncio.run(session.get_items()) == [user("one"), user("two")]
    [chat] = chats_of(member)
    assert (session.session_id, asyncio.run(session.conversation_id())) == (name, chat.id)
    assert "hunter2" not in chat.external_id
    assert items_of(client.member("local", str(uuid.uuid4())), name) == []


def test_a_lost_conversation_does_not_become_a_new_one(client, member, subject):
    owner = client.member("local", str(uuid.uuid4()))
    written, unused = new_chat(owner, subject), new_chat(owner, subject)
    holding(member, written, [user("hello")])
    for chat in (written, unused):
        ConversationServiceStub(member).LeaveConversation(conversations.LeaveConversationRequest(conversation_id=chat))

    for session in (JournalSession(member, written), JournalSession(member, conversation_id=unused)):
        for attempt in (session.get_items(), session.add_items([user("still here?")])):
            with pytest.raises(CustodyError, match="CONVERSATION_NOT_FOUND"):
                asyncio.run(attempt)
    assert not chats_of(member)


def test_a_summary_stands_for_what_it_covers_until_one_of_those_is_popped(member):
    def summarize(text, first, last):
        append(member, chat, {"summary": {"text": text, "first_sequence": first, "last_sequence": last}})
        return user(f"[summary of earlier messages]\n{text}")

    chat = new_chat(member)
    session = holding(member, chat, [user("one"), user("two"), CALL, OUTPUT, user("three")])
    middle = summarize("the middle", 2, 3)
    assert asyncio.run(session.get_items()) == [user("one"), middle, user("three")]
    whole = summarize("all of it", 1, 5)
    assert asyncio.run(session.get_items()) == [whole]

    assert asyncio.run(session.pop_item()) == user("three")
    assert asyncio.run(session.get_items()) == [user("one"), middle]


def test_reading_and_popping_follow_the_latest_branch_and_clearing_takes_all(member):
    chat = new_chat(member)
    session = holding(member, chat, [user("one"), assistant("first try")])
    append(member, chat, {"parent_sequence": 1, "message": {"role": "MESSAGE_ROLE_ASSISTANT", "text": "second try"}})

    assert asyncio.run(session.get_items()) == [user("one"), assistant("second try")]
    assert asyncio.run(session.pop_item()) == assistant("second try")
    assert asyncio.run(session.get_items()) == [user("one")]
    asyncio.run(session.clear_session())
    assert texts(member, chat) == []


def test_an_answer_records_its_maker_and_the_tokens_since_the_last(member, provider, binding_id):
    chat = new_chat(member)
    provider.script = [[calls("weather", city="Oslo")], [says("Sunny.")], [says("No.")]]
    session = JournalSession(member, chat)
    run(member, binding_id, session, "Weather?", hooks=session.hooks)
    run(member, binding_id, JournalSession(member, chat, model="named"), "An umbrella?")

    answers = [entry.message.answer for entry in entries(member, chat) if entry.message.HasField("answer")]
    recorded = [(each.agent, each.model, each.input_tokens, each.output_tokens) for each in answers]
    assert recorded == [("assistant", "small", 200, 14), ("", "named", 100, 7)]


def test_a_claim_keeps_a_session_that_its_member_reads(member):
    chat, items = new_chat(member), [thinks("hm"), CALL | {"id": "fc_1"}, OUTPUT, says("Sunny.")]
    say(member, chat, "Weather?")
    with claim_on(member, chat) as claim:
        holding(claim, chat, items)
        assert items_of(claim, chat) == [user("Weather?"), *items]
    assert items_of(member, chat) == [user("Weather?"), *items]


def test_a_closed_session_refuses_use(member):
    session = holding(member, "mine", [user("one")])
    session.close()
    with pytest.raises(RuntimeError, match="closed"):
        asyncio.run(session.add_items([]))
