"""Answers from a few keyword rules, for when there is no language model."""

import re
from collections.abc import AsyncIterator
from dataclasses import dataclass

from examples.assistant.tone import Tone
from hci.chat import Context


@dataclass(frozen=True)
class HelpTopic:
    keywords: str
    summary: str
    steps: tuple[str, ...]


TOPICS = {
    "cameras": HelpTopic(
        "camera cameras webcam video source davis picture dark face aim",
        "Pick a camera with `hci serve --source 0`, and check it with `hci doctor`.",
        (
            "Close any other program that uses the camera.",
            "Run `hci doctor` to list the cameras.",
            "Start yours: `hci serve --source 0 --preview`.",
            "Open `hci dashboard`, and aim the camera at your face.",
        ),
    ),
    "tokens": HelpTopic(
        "token tokens key password refused 401 unauthorized connect login",
        "`hci token` prints the token that pages and chatbots need.",
        ("Run `hci token` as the user who runs the hub.", "Put what it prints in HCI_TOKEN.", "Start your app again."),
    ),
    "behaviours": HelpTopic(
        "behaviour behaviours behavior behaviors yaml rule rules state states action actions",
        "A behaviour is a YAML file of states and transitions; `hci replay` tries one without a camera.",
        (
            "Copy examples/assistant/behavior.yaml to mine.yaml, and edit it.",
            "Run `hci check mine.yaml` to find mistakes.",
            'Try it with `hci replay mine.yaml --script "signal replied, angry 4"`.',
        ),
    ),
    "chatbots": HelpTopic(
        "chatbot chatbots llm model ollama llama openai proxy mcp",
        "`hci proxy` adds emotion notes to any OpenAI-style chatbot.",
        (
            "Run `hci proxy --upstream URL` with your model's base URL.",
            "Set your chatbot's base URL to http://127.0.0.1:8766/v1.",
            "Set its API key to what `hci token` prints.",
        ),
    ),
    "privacy": HelpTopic(
        "privacy private cloud record recorded recording stored store pause stop watching forget",
        "Pictures stay on the device, and this chat is kept only until you quit.",
        (
            "Pause the camera at any time from `hci dashboard`.",
            "Start the hub with `hci serve --presence-only` to have no emotion read at all.",
        ),
    ),
}
CONFIRM_WORDS = {"yes", "y", "yeah", "yep", "ok", "okay", "sure", "please", "steps"}
DISMISS_WORDS = {"no", "n", "nope", "thanks", "thank", "fine", "bye"}
INTRODUCTION_PATTERN = re.compile(
    r"\b(hello|hi|hey|morning|afternoon|evening|help|topics|(what|who) (else )?(can|do|are) you|what can i ask)\b"
)


class HelpDesk:
    label = "rule-based help desk, no language model"
    greeting = f"Hello! I am a small rule-based help desk for seen-hci. Ask me about: {', '.join(TOPICS)}."

    def __init__(self) -> None:
        self.topic: HelpTopic | None = None

    async def stream_reply(self, turns: list[dict[str, str]], tone: Tone, context: Context) -> AsyncIterator[str]:
        question = turns[-1]["content"].lower()
        words = set(re.findall(r"\w+", question))
        topic = max(TOPICS.values(), key=lambda topic: len(words.intersection(topic.keywords.split())))
        if words.intersection(topic.keywords.split()):
            self.topic = topic
            yield explain_topic(topic, tone)
        elif len(words) <= 4 and words & DISMISS_WORDS:
            yield "All right. I am here if you need anything else."
        elif len(words) <= 4 and words & CONFIRM_WORDS and self.topic:
            yield explain_topic(self.topic, "gentle")
        elif INTRODUCTION_PATTERN.search(question):
            self.topic = None
            yield self.greeting
        else:
            self.topic = None
            apology = "I am sorry, that is my limit and no fault of yours. " if tone == "gentle" else ""
            yield f"{apology}I cannot answer that. I only know about: {', '.join(TOPICS)}."


def explain_topic(topic: HelpTopic, tone: Tone) -> str:
    if tone == "gentle":
        steps = [f"  {number}. {step}" for number, step in enumerate(topic.steps, 1)]
        return "\n".join(["Let us take it one step at a time.", *steps])
    return f"Easy! {topic.summary}" if tone == "brisk" else f"{topic.summary} Type “steps” for the details."
