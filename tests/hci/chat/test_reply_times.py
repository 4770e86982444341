import json

from hypothesis import given, settings
from hypothesis import strategies as st

from hci.chat.replies import LineBuffer, ReplyScanner
from hci.chat.reply_times import MAX_KEYS, ChatRequest, ReplyTimes
from tests.hci.chat.servers import make_turns


def test_chats_with_common_turns_are_distinguished():
    reply_times = ReplyTimes()
    reply_times.record_reply(ChatRequest(make_turns("Hi")), "Hello!", 1)
    reply_times.record_reply(ChatRequest(make_turns("Hi")), "Hey.", 2)
    reply_times.record_reply(ChatRequest(make_turns("Hi", "Hello!", "More")), "No.", 3)
    reply_times.record_reply(ChatRequest(make_turns("Bye", "Hello!", "More")), "No.", 4)
    assert reply_times.get_last_reply_time(ChatRequest(make_turns("Hi", "Hello!", "Next"))) == 1
    assert reply_times.get_last_reply_time(ChatRequest(make_turns("Hi", "Hey.", "Next"))) == 2
    assert reply_times.get_last_reply_time(ChatRequest(make_turns("Hi", "Hello!", "More", "No.", "Next"))) == 3
    assert reply_times.get_last_reply_time(ChatRequest(make_turns("Hi"))) is None
    assert reply_times.get_last_reply_time(ChatRequest(make_turns("Unheard", "Hello!", "Next"))) is None


def test_chat_is_matched_after_history_edits():
    reply_times = ReplyTimes()
    reply_times.record_reply(
        ChatRequest([{"role": "system", "content": "It is 9:00."}, *make_turns("A", "B", "C")]), "<think/>D", 7
    )
    assert (
        reply_times.get_last_reply_time(
            ChatRequest([{"role": "system", "content": "It is 9:01."}, *make_turns("A", "B", "C", "D", "E")])
        )
        == 7
    )
    assert reply_times.get_last_reply_time(ChatRequest(make_turns("C", "<think/>D\n", "E"))) == 7
    assert (
        reply_times.get_last_reply_time(ChatRequest(make_turns([{"type": "text", "text": "C"}], "<think/>D", "E"))) == 7
    )


def test_tool_call_does_not_count_as_last_reply():
    reply_times = ReplyTimes()
    reply_times.record_reply(ChatRequest(make_turns("A")), "B", 1)
    reply_times.record_reply(ChatRequest(make_turns("A", "B", "C")), "", 2)
    assert (
        reply_times.get_last_reply_time(
            ChatRequest([*make_turns("A", "B", "C", None), {"role": "tool", "content": "rain"}])
        )
        == 1
    )


def test_oldest_chats_are_evicted():
    reply_times = ReplyTimes()
    for number in range(MAX_KEYS + 1):
        reply_times.record_reply(ChatRequest(make_turns(str(number))), "Yes", number)
    assert reply_times.get_last_reply_time(ChatRequest(make_turns("0", "Yes", "Next"))) is None
    assert (
        reply_times.get_last_reply_time(ChatRequest(make_turns(str(MAX_KEYS - 999), "Yes", "Next"))) == MAX_KEYS - 999
    )


def test_stored_chat_is_matched_by_id_within_session():
    reply_times = ReplyTimes()
    reply_times.record_reply(ChatRequest(make_turns("A"), "ann", conversation_id="conv_1"), "B", 1, "resp_1")
    reply_times.record_reply(ChatRequest(make_turns("C"), "ann", conversation_id="conv_1"), "D", 2, "resp_2")
    assert reply_times.get_last_reply_time(ChatRequest(make_turns("E"), "ann", previous_response_id="resp_1")) == 1
    assert reply_times.get_last_reply_time(ChatRequest(make_turns("E"), "ann", conversation_id="conv_1")) == 2
    assert reply_times.get_last_reply_time(ChatRequest(make_turns("E"), "bo", "conv_1", "resp_1")) is None


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text(), max_size=5), st.integers(1, 40), st.sampled_from(["\n", "\r\n"]))
def test_reply_text_is_independent_of_chunk_boundaries(words, size, newline):
    events = [json.dumps({"choices": [{"delta": {"content": word}}]}, ensure_ascii=False) for word in words]
    lines = [": ping", *(f"data: {event}" for event in [*events, '{"choices": []}', "[DONE]"]), ""]
    stream, reply = (2 * newline).join(lines).encode(), ReplyScanner("content")
    line_buffer = LineBuffer(1000)
    for start in range(0, len(stream), size):
        reply.add_lines(line_buffer.add_chunk(stream[start : start + size]))
    assert reply.text == "".join(words)
