import http.client
import json
import socket
import ssl
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import openai
import pytest

from benchmarks._mosquitto import create_certificate
from hci.chat.messages import WORDING
from hci.cli.commands.proxy import proxy
from recognizer.errors import InputError
from tests.hci.chat.apis import TOOL_CALL
from tests.hci.chat.servers import MockModelServer, make_turns, run_command
from tests.hubs import TIMEOUT_S, HubProcess, wait_for_message, wait_until

NOTE = WORDING.partition("{note}")[0] + "The user appears frustrated"


@pytest.fixture(scope="module")
def model():
    with MockModelServer() as model:
        yield model


@pytest.fixture(scope="module")
def hub():
    with HubProcess("script:angry 900") as hub:
        yield hub


@pytest.fixture(scope="module")
def client(model, hub):
    with run_command("proxy", "--upstream", model.url, env=hub.environment | {"HCI_UPSTREAM_KEY": "models-own"}) as url:
        client = create_openai_client(url, hub.app_token)
        wait_until(lambda: "frustrated" in send_chat(client, model, "Ready?"))
        yield client


def create_openai_client(url, key):
    return openai.OpenAI(base_url=url, api_key=key, max_retries=0, timeout=TIMEOUT_S)


def request_completion(client, *texts, model="tiny", **options):
    return client.chat.completions.create(model=model, messages=make_turns(*texts), **options)


def send_chat(client, model, *texts):
    """Return the last turn as the model got it."""
    request_completion(client, *texts)
    return model.last_turn


def send_raw_request(client, method, path, body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(str(client.base_url)).netloc, timeout=TIMEOUT_S)
    connection.request(method, path, body, {"Authorization": f"Bearer {client.api_key}"} | headers)
    return connection


def test_note_is_added_only_to_last_user_turn(client, model):
    earlier = [{"role": "system", "content": "Be brief."}, *make_turns("One", "Two")]
    reply = client.chat.completions.create(model="tiny", messages=[*earlier, *make_turns("Trois, é")])
    assert (reply.choices[0].message.content, reply.timings) == ("Try this.", 3)
    assert model.requests[-1].json["messages"][:-1] == earlier
    assert model.last_turn.startswith(f"Trois, é\n\n{NOTE} at the moment, and frowned (scripted")


def test_streamed_reply_sets_last_reply_time(client, model):
    assert [chunk.choices[0].delta.content for chunk in request_completion(client, "Stream", stream=True)] == [
        "Try ",
        "this.",
    ]
    assert NOTE in model.last_turn
    assert "since your last answer" in send_chat(client, model, "Stream", "Try this.", "And?")


def test_tools_list_content_and_unknown_fields_pass_through(client, model):
    parts = [{"type": "text", "text": "Here?"}, {"type": "image_url", "image_url": {"url": "data:," + "A" * 2**21}}]
    tools = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]
    extra = {"top_k": 4, "seed": 2**70, "nested": {"a": [None, 0.1]}}
    reply = request_completion(client, parts, tools=tools, extra_body=extra).choices[0].message
    assert reply.tool_calls[0].to_dict() == TOOL_CALL
    results = [reply.to_dict(), {"role": "tool", "tool_call_id": "call_1", "content": "rain"}]
    client.chat.completions.create(model="tiny", messages=make_turns(parts) + results, tools=tools, extra_body=extra)

    chat = model.requests[-1].json
    assert chat["messages"][0]["content"].pop()["text"].startswith(NOTE)
    assert chat == {"model": "tiny", "messages": make_turns(parts) + results, "tools": tools} | extra


def test_models_and_embeddings_pass_through(client, model):
    assert (
        [request.id for request in client.models.list()]
        == [client.models.retrieve("org/tiny:1b").id]
        == ["org/tiny:1b"]
    )
    assert send_raw_request(client, "POST", "/v1/embeddings", b'{"input": "Hi"}').getresponse().status == 200
    assert (model.requests[-1].path, model.requests[-1].body) == ("/v1/embeddings", b'{"input": "Hi"}')


@pytest.mark.parametrize("stream", [False, True])
def test_upstream_error_passes_through(client, stream):
    with pytest.raises(openai.RateLimitError, match="slow down") as error:
        request_completion(client, "Hi", model="busy", stream=stream)
    assert (error.value.code, error.value.response.headers["Retry-After"]) == ("busy", "7")


@pytest.mark.parametrize("body", [b"{broken", b"[]", b'"text"', b"\xff"])
def test_malformed_body_passes_through(client, model, body):
    answer = send_raw_request(client, "POST", "/v1/chat/completions", body).getresponse()
    assert (answer.status, model.requests[-1].body) == (400, body)
    assert b"the model wants an object" in answer.read()


@pytest.mark.parametrize("messages", [[], "Hi", [3], [{"role": "user"}], [{"role": "system", "content": "\ud83d"}]])
def test_invalid_messages_pass_through(client, model, messages):
    assert (
        send_raw_request(client, "POST", "/v1/chat/completions", json.dumps({"messages": messages}))
        .getresponse()
        .status
        == 200
    )
    assert model.requests[-1].json == {"messages": messages}


def test_stream_is_incremental_and_closing_cancels_upstream(client, model):
    model.disconnected.clear()
    with request_completion(client, "Hi", model="endless", stream=True) as stream:
        assert next(stream).choices[0].delta.content == "Try "
    assert model.disconnected.wait(TIMEOUT_S)


def test_disconnect_before_reply_cancels_upstream(client, model):
    model.disconnected.clear()
    chat = {"model": "endless", "messages": make_turns("Think")}
    connection = send_raw_request(client, "POST", "/v1/chat/completions", json.dumps(chat))
    wait_until(lambda: b"Think" in model.requests[-1].body)
    connection.close()
    assert model.disconnected.wait(TIMEOUT_S)


def test_truncated_stream_fails_for_caller(client):
    chat = {"model": "crashing", "stream": True, "messages": make_turns("Hi")}
    with pytest.raises(http.client.IncompleteRead):
        send_raw_request(client, "POST", "/v1/chat/completions", json.dumps(chat)).getresponse().read()


def test_redirect_is_not_followed(client, model):
    with pytest.raises(openai.InternalServerError, match="redirects"):
        request_completion(client, "Hi", model="moved")
    assert model.requests[-1].path == "/v1/chat/completions"


def test_hub_tokens_are_accepted_and_never_forwarded(client, model, hub):
    for key, other in [(hub.token, hub.app_token), (hub.app_token, hub.token)]:
        headers = {"X-Api-Key": key, "X-Auth": f"Bearer {other}", "Cookie": f"t={other}", "X-Title": "Mine"}
        request_completion(
            create_openai_client(client.base_url, key),
            "Hi",
            extra_headers=headers,
            extra_query={"token": other, "v": "1"},
        )
        request = model.requests[-1]
        assert (request.headers["Authorization"], request.headers["X-Title"]) == ("Bearer models-own", "Mine")
        assert request.path == "/v1/chat/completions?v=1"
        assert key not in str(request.headers) and other not in str(request.headers)


@pytest.mark.parametrize("key", ["", "Bearer ", "Bearer wrong", "Bearer models-own", "Bearer é"])
@pytest.mark.parametrize("route", [("GET", "/v1/models"), ("POST", "/v1/chat/completions")])
def test_invalid_key_gets_401_without_upstream_request(client, model, key, route):
    before = len(model.requests)
    answer = send_raw_request(client, *route, Authorization=key).getresponse()
    assert (answer.status, json.load(answer)["error"]["code"], len(model.requests)) == (401, "invalid_api_key", before)


@pytest.mark.parametrize("path", ["/v1/files", "/v1/models/../files", "/v1/models/%2e%2e/files", "/"])
def test_unknown_route_gets_404(client, path):
    answer = send_raw_request(client, "GET", path).getresponse()
    assert (answer.status, json.load(answer)["error"]["code"]) == (404, "unknown_url")


def test_oversized_request_gets_413(client):
    answer = send_raw_request(client, "POST", "/v1/chat/completions", **{"Content-Length": str(2**30)}).getresponse()
    assert answer.status == 413
    assert b"64 MB" in answer.read()


def test_cors_allows_any_origin(client):
    asked = {"Authorization": "", "Access-Control-Request-Headers": "authorization"}
    answer = send_raw_request(client, "OPTIONS", "/v1/chat/completions", **asked).getresponse()
    assert (answer.status, answer.headers["Access-Control-Allow-Headers"]) == (204, "authorization")
    assert send_raw_request(client, "GET", "/v1/models").getresponse().headers["Access-Control-Allow-Origin"] == "*"


def test_slow_chat_does_not_block_others(client):
    with request_completion(client, "Hi", model="endless", stream=True):
        assert request_completion(client, "Hi").choices[0].message.content == "Try this."


def test_reply_times_are_per_conversation_and_chat_survives_hub_restart():
    with (
        MockModelServer() as model,
        HubProcess("script:angry 6, neutral 600", "--wait") as hub,
        run_command("proxy", "--upstream", model.url, "--token", hub.app_token, env={"HCI_URL": hub.url}) as url,
    ):
        client = create_openai_client(url, hub.token)
        request_completion(client, "Early")
        assert "Authorization" not in model.requests[-1].headers
        with hub.connect() as observer:
            wait_for_message(observer, "emotion.changed", emotion="neutral")
        wait_until(lambda: send_chat(client, model, "Late") == "Late")
        assert "frustrated" in send_chat(client, model, "Early", "Try this.", "More")
        assert send_chat(client, model, "Late", "Try this.", "More") == "More"

        hub.stop(kill=True)
        wait_until(lambda: send_chat(client, model, "Alone") == "Alone")
        hub.start("script:happy 600")
        wait_until(lambda: "pleased" in send_chat(client, model, "Back"))


def test_note_off_header_exempts_request(client, model):
    request_completion(client, "Title this chat", extra_headers={"Hci-Note": "Off"})
    assert (model.last_turn, model.requests[-1].headers["Hci-Note"]) == ("Title this chat", None)
    with pytest.raises(openai.BadRequestError, match="Hci-Note header must be on or off"):
        request_completion(client, "Hi", extra_headers={"Hci-Note": "of"})


def test_wording_and_show_notes_options_apply(model, hub):
    options, stdout_lines = ["--wording", '{"mood": "{note}"}\n', "--show-notes"], []
    with run_command("proxy", "--upstream", model.url, *options, env=hub.environment, stdout_lines=stdout_lines) as url:
        wait_until(lambda: send_chat(create_openai_client(url, hub.app_token), model, "Secret") != "Secret")
    note = "The user appears frustrated at the moment, and frowned (scripted test input, not a camera)."
    assert model.last_turn == f'Secret\n\n{{"mood": "{note}"}}\n'
    assert stdout_lines == [f'Added: {{"mood": "{note}"}}\\n\n']


def test_host_and_tls_options_serve_https(model, hub, tmp_path):
    cert = create_certificate(tmp_path, "proxy")
    options = "--host", "localhost", "--tls-cert", str(cert), "--tls-key", str(cert.with_suffix(".key"))
    with (
        run_command("proxy", "--upstream", model.url, *options, env=hub.environment) as url,
        httpx2.Client(verify=ssl.create_default_context(cafile=cert)) as http_client,
    ):
        client = create_openai_client(url, hub.app_token).with_options(http_client=http_client)
        assert url.startswith("https://127.0.0.1:")
        wait_until(lambda: NOTE in send_chat(client, model, "Hi"))


def test_unreachable_upstream_gets_502_with_address():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with (
            run_command("proxy", "--upstream", f"http://{address}", "--hub", address, env={"HCI_TOKEN": "ours"}) as url,
            pytest.raises(openai.InternalServerError, match=f"no answer from http://{address}/v1"),
        ):
            request_completion(create_openai_client(url, "ours"), "Hi")


def test_invalid_options_raise_without_echoing_token(model, hub):
    for options, cause in [
        ({"upstream_key": hub.app_token}, "never go upstream"),
        ({"tls_key": Path(__file__)}, "needs --tls-cert"),
        ({"wording": "Be kind."}, "must have {note}"),
        ({"port": model.server_port}, "is in use"),
    ]:
        with pytest.raises(InputError, match=cause) as error:
            proxy(model.url, token=hub.token, **options)
        assert hub.app_token not in str(error.value)
