"""Each provider's official client, through the proxy, against a mock server."""

import json

import httpx2
import openai
import pytest

from hci.chat.providers import CHAT_ROUTES, build_upstream_url
from tests.hci.chat.servers import MockModelServer, make_turns, run_command
from tests.hci.chat.test_proxy import NOTE, create_openai_client, send_chat
from tests.hubs import TIMEOUT_S, HubProcess, wait_until

FOLLOW_UP_NOTE = "frustrated since your last answer"


@pytest.fixture(scope="module")
def model():
    with MockModelServer() as model:
        yield model


@pytest.fixture(scope="module")
def proxy(model):
    """The proxy's address with no /v1, and a key to it."""
    with (
        HubProcess("script:angry 900") as hub,
        run_command("proxy", "--upstream", model.url, env=hub.environment | {"HCI_UPSTREAM_KEY": "models-own"}) as url,
    ):
        wait_until(lambda: "frustrated" in send_chat(create_openai_client(url, hub.app_token), model, "Ready?"))
        yield url.removesuffix("/v1"), hub.app_token
    assert not [request for request in model.requests if hub.app_token in f"{request.path}{request.headers}"]


@pytest.fixture
def responses(proxy):
    return create_openai_client(f"{proxy[0]}/v1", proxy[1]).responses


def create_anthropic_client(url, key):
    return pytest.importorskip("anthropic").Anthropic(base_url=url, api_key=key, max_retries=0, timeout=TIMEOUT_S)


def create_ollama_client(url, key):
    return pytest.importorskip("ollama").Client(url, headers={"Authorization": f"Bearer {key}"}, timeout=TIMEOUT_S)


def get_last_paths(model, count):
    return [request.path for request in model.requests[-count:]]


@pytest.mark.parametrize("stream", [False, True])
def test_responses_api_tracks_previous_response_id(responses, model, stream):
    reply = responses.create(model="tiny", input="Hi", instructions="Be brief.", stream=stream)
    reply = list(reply)[-1].response if stream else reply
    request = model.requests[-1]
    assert (reply.output_text, request.path) == ("Try this.", "/v1/responses")
    assert (request.json["instructions"], request.headers["Authorization"]) == ("Be brief.", "Bearer models-own")
    assert request.json["input"].startswith(f"Hi\n\n{NOTE} at the moment")

    parts = [{"type": "input_image", "image_url": "data:,"}]
    responses.create(model="tiny", input=make_turns(parts), previous_response_id=reply.id)
    image, note = model.requests[-1].json["input"][0]["content"]
    assert (image, note["type"]) == (parts[0], "input_text") and FOLLOW_UP_NOTE in note["text"]


def test_auxiliary_responses_routes_pass_through(responses, model):
    response_id = responses.create(model="tiny", input="Hi").id
    responses.retrieve(response_id)
    responses.cancel(response_id, extra_body={"now": True})
    responses.input_items.list(response_id, limit=2)
    responses.delete(response_id)
    responses.compact(model="tiny", input="Hi")
    responses.input_tokens.count(model="tiny", input="Hi")
    ends = [
        response_id,
        f"{response_id}/cancel",
        f"{response_id}/input_items?limit=2",
        response_id,
        "compact",
        "input_tokens",
    ]
    assert get_last_paths(model, 6) == [f"/v1/responses/{end}" for end in ends]
    assert model.requests[-1].json["input"] == "Hi"


@pytest.mark.parametrize("stream", [False, True])
async def test_agents_sdk_tool_loop_gets_notes(proxy, model, stream):
    agents = pytest.importorskip("agents")
    agents.set_tracing_disabled(True)
    client = openai.AsyncOpenAI(base_url=f"{proxy[0]}/v1", api_key=proxy[1], max_retries=0)

    @agents.function_tool
    def weather() -> str:
        return "rain"

    agent = agents.Agent("helper", model=agents.OpenAIResponsesModel("tiny", client), tools=[weather])

    async def run(prompt, **options):
        if not stream:
            return await agents.Runner.run(agent, prompt, **options)
        result = agents.Runner.run_streamed(agent, prompt, **options)
        assert [event async for event in result.stream_events()]
        return result

    first = await run(f"Weather {stream}?")
    question, _call, result = model.requests[-1].json["input"]
    assert (first.final_output, result["output"]) == ("Try this.", "rain")
    assert question["content"].startswith(f"Weather {stream}?\n\n{NOTE} at the moment")

    await run(first.to_input_list() + make_turns("Tomorrow?"))
    questions = [turn["content"] for turn in model.requests[-1].json["input"] if turn.get("role") == "user"]
    assert questions[0] == question["content"] and FOLLOW_UP_NOTE in questions[1]

    session = agents.OpenAIConversationsSession(openai_client=client)
    await run("Kept upstream", session=session)
    path = f"/v1/conversations/{session.session_id}"
    await session.clear_session()
    assert get_last_paths(model, 2) == [f"{path}/items", path]
    conversation = await client.conversations.create()
    await run("One", conversation_id=conversation.id)
    await run("Two", conversation_id=conversation.id)
    assert FOLLOW_UP_NOTE in model.requests[-2].json["input"][-1]["content"]


@pytest.mark.parametrize("stream", [False, True])
def test_anthropic_client_gets_notes(proxy, model, stream):
    def create_message(*texts):
        arguments = {"model": "tiny", "max_tokens": 9, "system": "Be brief.", "messages": make_turns(*texts)}
        if not stream:
            return create_anthropic_client(*proxy).messages.create(**arguments).content
        with create_anthropic_client(*proxy).messages.stream(**arguments) as events:
            return events.get_final_message().content

    question = f"Claude {stream}"
    reply = create_message(question)
    request = model.requests[-1]
    assert (reply[0].text, request.path, request.json["system"]) == ("Try this.", "/v1/messages", "Be brief.")
    assert request.headers.get_all("X-Api-Key") == ["models-own"] and request.headers["Anthropic-Version"]
    assert model.last_turn.startswith(f"{question}\n\n{NOTE} at the moment")
    create_message(question, reply, [{"type": "text", "text": "And?", "cache_control": {"type": "ephemeral"}}])
    assert model.last_turn[1].keys() == {"type", "text"} and FOLLOW_UP_NOTE in model.last_turn[1]["text"]


def test_tool_result_gets_no_note(proxy, model):
    arguments = {"model": "tiny", "max_tokens": 9, "tools": [{"name": "weather", "input_schema": {"type": "object"}}]}
    call = create_anthropic_client(*proxy).messages.create(messages=make_turns("Rain?"), **arguments).content
    result = [{"type": "tool_result", "tool_use_id": call[0].id, "content": "rain"}]
    create_anthropic_client(*proxy).messages.create(messages=make_turns("Rain?", call, result), **arguments)
    assert model.last_turn == result
    assert NOTE in model.requests[-1].json["messages"][0]["content"]


def test_auxiliary_anthropic_routes_pass_through(proxy, model):
    assert (
        create_anthropic_client(*proxy).messages.count_tokens(model="tiny", messages=make_turns("Hi")).input_tokens == 3
    )
    assert model.last_turn == "Hi"
    assert [request.id for request in create_anthropic_client(*proxy).models.list()] == ["org/tiny:1b"]
    assert model.requests[-1].headers["X-Api-Key"] == "models-own"


def test_x_api_key_header_is_accepted(proxy, model):
    url, key = proxy
    for path, expected_key in [("/v1/messages", "models-own"), ("/api/chat", None)]:
        answer = httpx2.post(url + path, json={"messages": make_turns("Hi")}, headers={"x-api-key": key})
        assert (answer.status_code, model.requests[-1].headers["X-Api-Key"]) == (200, expected_key)


@pytest.mark.parametrize("stream", [False, True])
def test_ollama_client_gets_notes(proxy, model, stream):
    client, question = create_ollama_client(*proxy), f"Llama {stream}"
    reply = client.chat("tiny", make_turns(question), stream=stream, options={"seed": 1})
    assert [part.message.content for part in (reply if stream else [reply])] == (
        ["Try ", "this.", ""] if stream else ["Try this."]
    )
    request = model.requests[-1]
    assert (request.path, request.json["options"]) == ("/api/chat", {"seed": 1})
    assert request.headers["Authorization"] == "Bearer models-own"
    assert model.last_turn.startswith(f"{question}\n\n{NOTE} at the moment")
    client.chat("tiny", [*make_turns(question, "Try this."), {"role": "user", "images": [b"picture"]}])
    assert FOLLOW_UP_NOTE in model.last_turn


def test_ollama_stream_is_incremental_and_cancellable(proxy, model):
    model.disconnected.clear()
    stream = create_ollama_client(*proxy).chat("endless", make_turns("Hi"), stream=True)
    assert next(stream).message.content == "Try "
    stream.close()
    assert model.disconnected.wait(TIMEOUT_S)


def test_only_read_only_ollama_routes_pass_through(proxy, model):
    client = create_ollama_client(*proxy)
    assert (client.list().models[0].model, client.ps().models) == ("tiny", [])
    assert client.show("tiny").template and client.embed("tiny", "Hi").embeddings == [[0.5]]
    assert client.embeddings("tiny", "Hi").embedding == [0.5]
    assert (client.generate("tiny", "Hi").response, model.requests[-1].json["prompt"]) == ("Done.", "Hi")
    with pytest.raises(Exception, match=r"^hci proxy: only these are served.*404"):
        client.pull("tiny")
    assert get_last_paths(model, 1) == ["/api/generate"]


def test_errors_use_each_providers_format(proxy):
    with pytest.raises(pytest.importorskip("anthropic").AuthenticationError) as error:
        create_anthropic_client(proxy[0], "wrong").messages.create(
            model="tiny", max_tokens=9, messages=make_turns("Hi")
        )
    assert (error.value.body["type"], error.value.body["error"]["type"]) == ("error", "authentication_error")
    with pytest.raises(pytest.importorskip("ollama").ResponseError, match=r"^hci proxy: wrong, expired or missing"):
        create_ollama_client(proxy[0], "wrong").chat("tiny", make_turns("Hi"))


@pytest.mark.parametrize("path", CHAT_ROUTES)
@pytest.mark.parametrize(
    "invalid_turns", [None, 3, [], [{"role": ["user"], "content": 1}], [{"role": "user", "content": {}}]]
)
def test_invalid_turns_pass_through_unchanged(proxy, model, path, invalid_turns):
    body = json.dumps(
        {CHAT_ROUTES[path].turns_key: invalid_turns, "conversation": [], "previous_response_id": {}}, indent=1
    ).encode()
    assert httpx2.post(proxy[0] + path, content=body, params={"token": proxy[1]}).status_code == 200
    assert model.requests[-1].body == body


@pytest.mark.parametrize("path", CHAT_ROUTES)
def test_follow_up_request_starts_with_previous_one(proxy, model, path):
    key, turns, previous = CHAT_ROUTES[path].turns_key, [], []
    for question in (path, "Again", "Again"):
        turns += make_turns(question)
        httpx2.post(proxy[0] + path, json={key: turns}, params={"token": proxy[1]}).raise_for_status()
        received = model.requests[-1].json[key]
        assert received[: len(previous)] == previous and NOTE in received[-1]["content"]
        previous = received
        turns.append({"role": "assistant", "content": "Try this."})


def test_upstream_url_depends_on_path_prefix():
    assert build_upstream_url("http://localhost/llm/v1", "/v1/messages") == "http://localhost/llm/v1/messages"
    assert build_upstream_url("http://localhost/llm/v1", "/api/chat") == "http://localhost/llm/api/chat"
    assert build_upstream_url("http://localhost/llm", "/api/chat") == "http://localhost/llm/api/chat"
