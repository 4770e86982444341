import copy
from dataclasses import dataclass

import pytest
from openai.types.chat import ChatCompletionMessage

from hci.chat import with_note
from recognizer.errors import InputError
from tests.hci.chat.servers import make_turns

IMAGE = {"type": "input_image", "image_url": "data:,"}
TEXT = {"type": "text", "text": "Hi"}
ADDED = {"type": "text", "text": "<N>"}


def add_test_note(messages):
    before = copy.deepcopy(messages)
    result = with_note(messages, "N", wording="<{note}>")
    assert messages == before == with_note(messages, None)
    return result


@pytest.mark.parametrize(
    ("turn", "expected"),
    [
        ({"role": "user", "content": "Hi"}, {"role": "user", "content": "Hi\n\n<N>"}),
        ({"role": "user", "content": [TEXT]}, {"role": "user", "content": [TEXT, ADDED]}),
        ({"role": "user", "content": [IMAGE]}, {"role": "user", "content": [IMAGE, ADDED | {"type": "input_text"}]}),
        ({"role": "user", "parts": [{"text": "Hi"}]}, {"role": "user", "parts": [{"text": "Hi"}, {"text": "<N>"}]}),
        ({"parts": ["Hi"]}, {"parts": ["Hi", "<N>"]}),
        ({"role": "user", "parts": [TEXT]}, {"role": "user", "parts": [TEXT, ADDED]}),
        ({"type": "human", "content": "Hi"}, {"type": "human", "content": "Hi\n\n<N>"}),
        (("human", "Hi"), ("human", "Hi\n\n<N>")),
        ("Hi", "Hi\n\n<N>"),
    ],
)
def test_note_matches_shape_of_user_turn(turn, expected):
    answer = ChatCompletionMessage(role="assistant", content="Hello")
    assert add_test_note([turn, answer, turn, answer]) == [turn, answer, expected, answer]


def test_string_stays_string_and_chat_without_user_is_unchanged():
    assert add_test_note("Hi") == "Hi\n\n<N>"
    assert add_test_note([{"role": "system", "content": "Greet."}]) == [{"role": "system", "content": "Greet."}]


def test_langchain_messages_get_note():
    lc = pytest.importorskip("langchain_core.messages")
    chat = [lc.SystemMessage("Be brief."), lc.HumanMessage("Hi", id="1"), lc.ToolMessage("rain", tool_call_id="c")]
    assert add_test_note(chat) == [chat[0], lc.HumanMessage("Hi\n\n<N>", id="1"), chat[2]]
    assert add_test_note([lc.HumanMessage([TEXT])]) == [lc.HumanMessage([TEXT, ADDED])]
    assert add_test_note([lc.ChatMessage("Hi", role="user")])[0].content == "Hi\n\n<N>"
    assert lc.convert_to_messages(add_test_note([("system", "Be brief."), ("user", "Hi")]))[1].content == "Hi\n\n<N>"


def test_gemini_contents_get_note():
    types = pytest.importorskip("google.genai.types")
    result = types.Content(role="user", parts=[types.Part.from_function_response(name="weather", response={"r": 1})])
    chat = [types.UserContent("Hi"), types.ModelContent("Let me look."), result]
    assert add_test_note(chat) == [types.UserContent(["Hi", "<N>"]), *chat[1:]]
    as_dicts = add_test_note([turn.model_dump(by_alias=True, exclude_none=True) for turn in chat])
    assert [types.Content(**turn).parts for turn in as_dicts] == [turn.parts for turn in add_test_note(chat)]
    with pytest.raises(InputError, match="no role in a Part"):
        with_note([types.Part(text="Hi")], "N")


@pytest.mark.filterwarnings("error::UserWarning")
def test_gemini_interactions_items_get_note():
    types = pytest.importorskip("google.genai.interactions")
    output, image = {"type": "model_output", "content": [TEXT]}, {"type": "image", "data": "AAAA"}
    step = {"type": "user_input", "content": [TEXT]}
    assert add_test_note([step, output, step]) == [step, output, step | {"content": [TEXT, ADDED]}]
    assert add_test_note([TEXT, image]) == [TEXT, image, ADDED]
    assert add_test_note([types.TextContent(text="Hi")])[1] == types.TextContent(text="<N>")
    for part in (TEXT, image):
        assert add_test_note([types.UserInputStep(content=[part])])[0].model_dump()["content"] == [part, ADDED]


def test_tool_output_without_user_turn_is_unchanged():
    items = [{"type": "function_call_output", "output": "rain"}, {"type": "function_result", "result": "rain"}]
    assert add_test_note(items) == items


def test_ollama_messages_get_note():
    message = pytest.importorskip("ollama").Message
    assert add_test_note([message(role="user", content="Hi")]) == [message(role="user", content="Hi\n\n<N>")]


@dataclass
class UnsupportedMessage:
    role: str
    content: str


@pytest.mark.parametrize("note", ["N", None])
@pytest.mark.parametrize(
    ("messages", "name"),
    [
        ([UnsupportedMessage("user", "Hi")], "user's UnsupportedMessage"),
        ([{"role": "USER", "message": "Hi"}], "no content or parts in the user's dict"),
        ([{"from": "human", "value": "Hi"}], "no role in a dict"),
        ([{"role": "customer", "content": "Hi"}], "unknown role or type 'customer'"),
        ([{"type": "input_text", "text": "Hi"}], "unknown role or type 'input_text'"),
        ({"messages": make_turns("Hi")}, "cannot read a dict"),
    ],
)
def test_unsupported_shape_raises_even_without_note(messages, name, note):
    with pytest.raises(InputError, match=name):
        with_note(messages, note)


def test_wording_without_placeholder_raises():
    with pytest.raises(InputError, match="must have"):
        with_note(make_turns("Hi"), None, wording="Be kind.")
