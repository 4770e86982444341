"""Notes stay fixed, checked against a simulation of Anthropic's rule for thinking blocks."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hci.chat import ChatNotes, Context, note_store
from hci.chat.note_store import NoteStore
from recognizer.errors import InputError
from tests.hci.chat.apis import find_invalid_thinking, normalize_turns, sign_prefix
from tests.hci.chat.servers import make_turns

TOOL_RESULT = [{"type": "tool_result", "tool_use_id": "call_1", "content": "rain"}]


def make_context(note, erasures=0, history_id="a"):
    return Context(status="ok", t=0, note=note, erasures=erasures, history_id=history_id)


def make_reply(request, number):
    """Return a reply whose signature is unique, as real ones are, and whose text is always the same."""
    assert find_invalid_thinking({"messages": request}) is None
    signature = f"{sign_prefix({'messages': request})}.{number}"
    thinking = {"type": "thinking", "thinking": "", "signature": signature}
    if number % 3 == 0:
        thinking = {"type": "redacted_thinking", "data": signature}
    return {"role": "assistant", "content": [thinking, {"type": "text", "text": "OK"}]}, signature


def move_cache_breakpoint(turns):
    last = turns[-1]["content"]
    parts = [{"type": "text", "text": last}] if isinstance(last, str) else last
    return [*turns[:-1], turns[-1] | {"content": [*parts[:-1], parts[-1] | {"cache_control": {"type": "ephemeral"}}]}]


STEP = st.tuples(
    st.sampled_from(["ask", "ask", "ask", "tool", "regenerate", "erase", "restart"]),
    st.integers(0, 1),
    st.sampled_from([None, "frustrated", "pleased"]),
    st.booleans(),
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(STEP, max_size=14), st.booleans())
def test_requests_extend_each_other_until_erasure_and_are_always_valid(steps, is_shared_store):
    """Two interleaved chats use identical words. They share a store, as in the proxy, or have a `ChatNotes` each."""
    chats, previous, erasures, erased_notes, sent_notes = [[], []], [[], []], 0, set(), set()
    store, chat_notes = NoteStore(), [ChatNotes(), ChatNotes()]
    for number, (action, index, emotion, has_breakpoint) in enumerate(steps):
        turns, note = chats[index], emotion and f"<{emotion} {number}>"
        if action in ("erase", "restart"):
            erasures, previous, erased_notes = erasures + 1, [[], []], set(sent_notes)
            if action == "restart":
                store, chat_notes = NoteStore(), [ChatNotes(), ChatNotes()]
            continue
        is_new_turn = action == "ask" or not turns
        if action == "regenerate" and len(turns) > 2:
            turns.pop()
        else:
            turns.append({"role": "user", "content": "Hi" if is_new_turn else TOOL_RESULT})
        messages = move_cache_breakpoint(turns) if has_breakpoint else turns
        original = copy.deepcopy(messages)
        if is_shared_store:
            store.sync_erasures(make_context(note, erasures))
            edited = store.edit_chat(messages, note)
            request = edited.turns
            reply, signature = make_reply(request, number)
            store.record_signatures(edited, [signature])
            store.record_reply(edited, [signature, "OK"])
        else:
            request = chat_notes[index].add_to(messages, make_context(note, erasures), wording="{note}")
            reply, _ = make_reply(request, number)
        assert messages == original
        assert normalize_turns(request)[: len(previous[index])] == previous[index]
        assert not any(erased in str(request) for erased in erased_notes)
        if is_new_turn:
            assert note in str(request[-1]) if note else "<" not in str(request[-1])
        if not erasures:
            assert str(request).count("thinking', ") == str(messages).count("thinking', ")
        sent_notes |= {note} if note else set()
        previous[index] = normalize_turns(request)
        turns.append(reply)


def test_unanswered_opening_is_retry_only_within_window(monkeypatch):
    store = NoteStore()
    assert [store.edit_chat(make_turns("Hi"), note).turns for note in "AB"] == [make_turns("Hi\n\nA")] * 2
    monkeypatch.setattr(note_store, "RETRY_WINDOW_S", 0)
    assert store.edit_chat(make_turns("Hi"), "C").turns == make_turns("Hi\n\nC")


def test_note_is_kept_if_client_stores_reply_differently():
    store = NoteStore()
    store.record_reply(store.edit_chat(make_turns("Hi"), "A"), ["<think/>Hello"])
    assert store.edit_chat(make_turns("Hi", "Hello", "So?"), None).turns == make_turns("Hi\n\nA", "Hello", "So?")


def test_reply_that_ends_after_erasure_does_not_restore_note():
    store = NoteStore()
    edited = store.edit_chat(make_turns("Hi"), "A")
    store.sync_erasures(make_context(None, erasures=1))
    store.record_reply(edited, ["Hello"])
    assert store.edit_chat(make_turns("Hi", "Hello", "So?"), None).turns == make_turns("Hi", "Hello", "So?")


def test_chat_without_notes_keeps_thinking_across_erasures():
    notes, turns = ChatNotes(), []
    for number in range(1, 4):
        turns += make_turns("Hi")
        assert notes.add_to(turns, make_context(None, history_id=str(number))) == turns
        turns.append(make_reply(turns, number)[0])


def test_client_objects_keep_notes_and_lose_stale_thinking():
    lc, types = pytest.importorskip("langchain_core.messages"), pytest.importorskip("anthropic.types")
    thinking, text = types.ThinkingBlock(type="thinking", thinking="", signature="s"), {"type": "text", "text": "OK"}
    for make_user_turn, make_answer in [
        (lc.HumanMessage, lambda *parts: lc.AIMessage([dict(part) for part in parts])),
        (lambda words: make_turns(words)[0], lambda *parts: {"role": "assistant", "content": list(parts)}),
    ]:
        notes, turns = ChatNotes(), [make_user_turn("Hi"), make_answer(thinking, text), make_user_turn("So?")]
        first = notes.add_to(turns[:1], make_context("A"))
        assert notes.add_to(turns, make_context(None)) == [*first, *turns[1:]] != turns
        assert notes.add_to(turns, make_context(None, erasures=1)) == [turns[0], make_answer(text), turns[2]]


@pytest.mark.parametrize("prompt", ["Hi", [{"type": "text", "text": "Hi"}]])
def test_single_prompt_raises(prompt):
    with pytest.raises(InputError, match="call with_note"):
        ChatNotes().add_to(prompt, make_context("A"))
