import asyncio

import httpx
import httpx2
import openai
import pytest
from custody.adapters.httpx import BrokerTransport
from provider import KEY, says

# Nothing connects here: the binding decides the origin.
URL = "http://127.0.0.1/v1"


@pytest.fixture
def transport(member, binding_id):
    return BrokerTransport(member, binding_id)


@pytest.fixture(params=[httpx, httpx2], ids=lambda library: library.__name__)
def library(request):
    return request.param


def sdk(http, kind=openai.OpenAI):
    return kind(api_key="placeholder", base_url=URL, http_client=http, max_retries=0)


def test_the_provider_gets_the_request_with_the_bindings_key_in_place_of_the_sdks(provider, transport, library):
    provider.script = [[says(f"My key is {KEY}.")]]
    response = sdk(library.Client(transport=transport)).responses.create(
        model="small", input="héllo", extra_query={"q": "a b&c"}, extra_headers={"x-api-key": "placeholder", "x-a": "1"}
    )
    assert response.output_text == "My key is [REDACTED:secret]."
    [sent] = provider.requests
    assert (sent.path, sent.body["input"], sent.headers["x-a"]) == ("/v1/responses?q=a+b%26c", "héllo", "1")
    assert "placeholder" not in str(sent.headers)


def test_a_streamed_word_arrives_before_the_provider_sends_the_next(provider, transport, library):
    provider.script, words = [[says("one two three")]], []
    for event in sdk(library.Client(transport=transport)).responses.create(model="small", input="count", stream=True):
        provider.go_on.set()
        words.append(getattr(event, "delta", None))
    assert words == ["one", "two", "three", None]


def test_an_async_client_streams_too(provider, transport, library):
    async def listen():
        responses = sdk(library.AsyncClient(transport=transport), openai.AsyncOpenAI).responses
        async for event in await responses.create(model="small", input="count", stream=True):
            provider.go_on.set()
            words.append(getattr(event, "delta", None))

    provider.script, words = [[says("one two three")]], []
    asyncio.run(listen())
    assert words == ["one", "two", "three", None]


def test_a_providers_error_is_the_sdks_own(provider, transport):
    provider.script = [429]
    with pytest.raises(openai.RateLimitError, match="scripted"):
        sdk(httpx2.Client(transport=transport)).responses.create(model="small", input="hello")


def test_the_brokers_refusal_keeps_its_reason_and_sends_nothing(provider, transport, library):
    with pytest.raises(library.TransportError) as refusal:
        library.Client(transport=transport, timeout=None).post("http://127.0.0.1/v2/responses", json={})
    assert refusal.value.__cause__.reason == "CREDENTIAL_NOT_BOUND"
    assert provider.requests == []


def test_a_stalled_reply_meets_the_read_timeout(provider, transport):
    provider.script = [[says("one two")], [says("one two")]]
    request = {"url": f"{URL}/responses", "json": {"stream": True}, "timeout": 0.5}
    with pytest.raises(httpx2.ReadTimeout):
        httpx2.Client(transport=transport).post(**request)
    with pytest.raises(httpx2.ReadTimeout):
        asyncio.run(httpx2.AsyncClient(transport=transport).post(**request))
