import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from hci.chat import Context, with_note
from hci.chat.providers import CHAT_ROUTES
from hci.context.note import SIGN_PHRASES, format_note
from tests.hci.chat.servers import MockModelServer, run_command
from tests.hubs import HubProcess, wait_until

PAGE = (Path(__file__).parents[3] / "docs" / "chatbots.md").read_text(encoding="utf-8")


def find_code_block(word):
    return next(code for code in re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL) if word in code)


@pytest.fixture
def hub(monkeypatch):
    with HubProcess("script:angry 600") as hub:
        monkeypatch.setenv("HCI_URL", hub.url)
        monkeypatch.setenv("HCI_TOKEN", hub.app_token)
        yield hub


def test_openai_example_gets_note(hub, capsys):
    with MockModelServer() as model, run_command("proxy", "--upstream", model.url, env={}) as url:
        code = find_code_block("OpenAI(").replace("http://127.0.0.1:8766/v1", url)
        wait_until(lambda: exec(code, {}) or "frustrated" in model.last_turn)
    assert capsys.readouterr().out.startswith("Try this.")


def test_anthropic_and_ollama_examples_get_note(hub, capsys):
    pytest.importorskip("anthropic"), pytest.importorskip("ollama")
    with MockModelServer() as model, run_command("proxy", "--upstream", model.url, env={}) as url:
        code = find_code_block("Anthropic(").replace("http://127.0.0.1:8766", url.removesuffix("/v1"))
        wait_until(lambda: exec(code, {}) or all(b"frustrated" in request.body for request in model.requests[-2:]))
    assert capsys.readouterr().out.startswith("Try this.\nTry this.")


def test_page_lists_exact_note_routes_and_signs():
    exact = with_note("Why won't it build?", format_note("neutral", None, ["frown"], is_after_reply=True))
    assert f"```text\n{exact}\n```" in PAGE
    assert all(f"`{name}`" in PAGE for name in [*CHAT_ROUTES, *SIGN_PHRASES])


def test_python_example_gets_note(hub, capsys):
    wait_until(
        lambda: exec(find_code_block("Watcher("), {}) or "frustrated since your last answer" in capsys.readouterr().out
    )


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_http_example_returns_documented_fields(hub):
    command = find_code_block("curl").replace("http://127.0.0.1:8765", hub.http)
    wait_until(lambda: json.loads(subprocess.check_output(command, shell=True))["emotion"] == "angry")
    assert all(f"`{field}`" in PAGE for field in Context.model_fields)
