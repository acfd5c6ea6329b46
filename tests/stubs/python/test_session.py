import asyncio
import uuid

import httpx2
import pytest
from actions import entries, new_chat, texts
from agents import Agent, OpenAIResponsesModel, Runner, Session, SessionSettings, function_tool
from custody import CustodyError
from custody.adapters.agents import JournalSession
from custody.adapters.httpx import BrokerTransport
from openai import AsyncOpenAI
from provider import calls, says

CALL = {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "c1", "output": "sunny"}


@function_tool
def weather(city: str) -> str:
    return f"sunny in {city}"


def user(text):
    return {"role": "user", "content": text}


def holding(caller, chat, items):
    session = JournalSession(caller, chat)
    asyncio.run(session.add_items(items))
    return session


def test_a_later_run_is_given_the_earlier_one_from_the_journal(member, provider, binding_id):
    def run(text):
        http = httpx2.AsyncClient(transport=BrokerTransport(member, binding_id))
        model = OpenAIResponsesModel("small", AsyncOpenAI(api_key="unused", http_client=http))
        session = JournalSession(member, chat, speaker="Designer")
        assert isinstance(session, Session)
        return asyncio.run(Runner.run(Agent("assistant", model=model, tools=[weather]), text, session=session))

    chat, call = new_chat(member), calls("weather", city="Oslo")
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "hidden"}
    provider.script = [[reasoning, call], [says("Sunny.")], [says("No.")]]

    assert run("Weather? DB_PASSWORD=hunter2").final_output == "Sunny."
    assert run("An umbrella?").final_output == "No."

    assert provider.requests[-1].body["input"] == [
        user("Weather? DB_PASSWORD=[REDACTED:secret]"),
        call,
        {"type": "function_call_output", "call_id": call["call_id"], "output": "sunny in Oslo"},
        {"role": "assistant", "content": "Sunny."},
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


def test_a_history_longer_than_a_page_is_read_and_cleared(member):
    items = [user(str(number)) for number in range(1001)]
    session = holding(member, new_chat(member), items[:1000])
    asyncio.run(session.add_items(items[1000:]))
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

    assert asyncio.run(guests.get_items()) == [user("mine"), user("theirs")]
    with pytest.raises(CustodyError, match="NOT_THE_AUTHOR"):
        asyncio.run(guests.clear_session())
    assert texts(member, chat) == ["mine", "theirs"]
