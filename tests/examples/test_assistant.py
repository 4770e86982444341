import asyncio
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest

from behaviors.testing import play
from examples.assistant.app import BEHAVIOR, Assistant, TextBubble
from examples.assistant.helpdesk import HelpDesk
from examples.assistant.model import LanguageModel
from examples.assistant.tone import choose_tone
from hci.chat import History
from recognizer.script import play_script
from tests.hci.chat import servers
from tests.hubs import TIMEOUT_S, HubProcess


class AssistantDriver:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    async def wait_until(self, condition):
        async with asyncio.timeout(TIMEOUT_S):
            while not condition():
                await asyncio.sleep(0.05)

    async def wait_for_text(self, text):
        await self.wait_until(
            lambda: any(text in f"{bubble.border_title} {bubble.content}" for bubble in self.app.query(TextBubble))
        )

    async def submit_text(self, text):
        self.app.query_one("Input").value = text
        await self.pilot.press("enter")

    async def ask_question(self, text):
        """Return the title and the text of the answer."""
        await self.submit_text(text)
        await self.wait_until(lambda: not self.app.is_replying)
        await self.pilot.pause()
        last = self.app.query("VerticalScroll TextBubble").exclude(".check-in").last()
        return last.border_title, last.visual.plain


@pytest.fixture
def run_assistant(monkeypatch):
    @asynccontextmanager
    async def run_assistant(hub, backend=None):
        monkeypatch.setenv("HCI_TOKEN", hub.app_token)
        async with Assistant(backend or HelpDesk(), hub.url).run_test(size=(80, 24)) as pilot:
            yield AssistantDriver(pilot)

    return run_assistant


@pytest.fixture(scope="module")
def angry_hub():
    with HubProcess("script:angry 900") as hub:
        yield hub


@pytest.mark.parametrize(
    ("script", "check_ins"),
    [
        ("neutral 1, signal replied, neutral 2, sad 3", 1),
        ("neutral 1, signal replied, neutral upset=0.7 3", 1),
        ("angry 30", 0),
        ("angry 9, signal replied, angry 1, neutral 9", 0),
        ("neutral 1, signal replied, unsure 15", 0),
        ("neutral 1, signal replied, neutral 25, angry 9", 0),
        ("neutral 1, signal replied, neutral 1, signal asked, angry 9", 0),
        ("neutral 1, signal replied, angry 9, signal replied, angry 9", 1),
        ("neutral 1, signal replied, angry 50, signal replied, angry 9", 2),
    ],
)
def test_check_in_requires_sustained_upset_after_reply(script, check_ins):
    assert play(BEHAVIOR, script).actions == ["check_in"] * check_ins


@pytest.mark.parametrize(
    ("step", "tone"),
    [
        ("neutral upset=0.7", "gentle"),
        ("neutral smile=0.7", "brisk"),
        ("surprise", "plain"),
        ("happy smile=0", "brisk"),
        ("sad upset=0", "gentle"),
        ("surprise 3, happy smile=0", "brisk"),
    ],
)
def test_tone_follows_cues_and_emotions(step, tone):
    history = History()
    for message in play_script(f"{step} 9"):
        if message.t < 5:
            history.add(message)
    assert choose_tone(history.context()) == tone


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        *((text, "Hello! I am") for text in ("hello, what can you do?", "Hi!", "help", "Who are you?", "Good morning")),
        ("Hello, my camera is dark", "Pick a camera"),
        ("Is this high tide?", "I cannot answer that"),
    ],
)
async def test_help_desk_introduces_itself_unless_topic_is_named(question, expected):
    turns = [{"role": "user", "content": question}]
    assert (await anext(HelpDesk().stream_reply(turns, "plain", History().context()))).startswith(expected)


async def test_help_desk_adapts_tone_and_works_without_hub(run_assistant):
    with HubProcess("script:neutral 600") as hub:
        async with run_assistant(hub) as user:
            await user.wait_for_text("rule-based help desk")
            await user.wait_for_text("Nothing stands out")
            title, text = await user.ask_question("My CAMERA is dark")
            assert title == "Assistant · plain" and text.startswith("Pick a camera")

            hub.stop(kill=True)
            await user.wait_for_text("without a camera")
            assert "I cannot answer that" in (await user.ask_question("What is the weather?"))[1]

            hub.start("script:happy 600")
            await user.wait_for_text("next answer: brisk")
            assert (await user.ask_question("Which token?"))[1].startswith("Easy!")

            hub.restart("script:angry 600")
            await user.wait_for_text("next answer: gentle")
            await user.ask_question("Which token?")
            await user.wait_for_text("That may not have helped")
            title, text = await user.ask_question("Yes, please")
            assert title == "Assistant · gentle" and "1. Run `hci token`" in text


async def test_assistant_reconnects_after_source_ends(run_assistant):
    with HubProcess("script:happy 0.5", "--wait") as hub:
        async with run_assistant(hub) as user:
            await user.wait_until(lambda: hub.process.poll() is not None)
            hub.restart("script:unsure 600")
            await user.wait_for_text("I do not guess")
            assert (await user.ask_question("privacy"))[0] == "Assistant · plain"


async def test_model_receives_tone_note_and_check_in(run_assistant, angry_hub):
    with servers.MockModelServer() as server:
        async with run_assistant(angry_hub, LanguageModel(server.url, key="its-own")) as user:
            await user.wait_for_text("frustrated")
            assert await user.ask_question("Help") == ("Assistant · gentle", "Try this.")
            await user.wait_for_text("checking in")
            await user.ask_question("Yes")
    request = server.requests[-1]
    system, question, answer, last = (turn["content"] for turn in request.json["messages"])
    assert (request.json["model"], request.headers["Authorization"]) == ("org/tiny:1b", "Bearer its-own")
    assert request.json["messages"][:2] == server.requests[-2].json["messages"]
    assert "Be patient" in question and "Be patient" not in system
    assert answer == "Try this.\n\nThat may not have helped. Shall I take it step by step?"
    assert last.startswith("Yes\n\n") and "appears frustrated since your last answer" in last


async def test_markup_and_control_characters_are_not_interpreted(run_assistant, angry_hub):
    with servers.MockModelServer(words=["[/b][link=x]a", "\x1b", "[2J\x9b\ud83d"]) as server:
        async with run_assistant(angry_hub, LanguageModel(server.url)) as user:
            assert (await user.ask_question("[/] [red]hi"))[1] == "[/b][link=x]a[2J"
            assert user.app.query_one(".user").visual.plain == "[/] [red]hi"


async def test_model_errors_are_shown_and_reply_can_be_cancelled(run_assistant, angry_hub):
    with servers.MockModelServer() as server:
        model = LanguageModel(server.url, "busy")
        async with run_assistant(angry_hub, model) as user:
            title, text = await user.ask_question("One")
            assert title == "Problem" and "429" in text and "slow down" in text
            model.name = "crashing"
            assert "No whole answer" in (await user.ask_question("Two"))[1]
            model.name = "endless"
            await user.submit_text("Three")
            await user.wait_until(lambda: len(server.requests) == 3)
            await user.pilot.press("escape")
            await user.wait_until(lambda: server.disconnected.is_set() and not user.app.is_replying)
            await user.submit_text("Quit while this is answered")
            await user.wait_until(lambda: len(server.requests) == 4)
    assert [turn["role"] for turn in server.requests[1].json["messages"]] == ["system", "user"]


def test_remote_model_requires_allow_remote():
    command = [sys.executable, "-m", "examples.assistant", "--upstream", "https://model.invalid/v1"]
    run = subprocess.run(command, cwd=BEHAVIOR.parents[2], capture_output=True, text=True, timeout=TIMEOUT_S)
    assert (run.returncode, run.stderr.count("\n")) == (1, 1)
    assert "--allow-remote" in run.stderr
