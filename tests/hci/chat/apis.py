"""What a model's server answers in each API. Each function returns the whole reply, a stream's type, and its events.

A model that is offered a tool calls it once, and then answers in words.
"""

import hashlib
import json

SSE = "text/event-stream"
TOOL_CALL = {"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}


def format_sse(*events):
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


def build_chat_completion(chat, words, number):
    calls_tool = chat.get("tools") and chat["messages"][-1]["role"] == "user"
    fields = {"content": None, "tool_calls": [TOOL_CALL]} if calls_tool else {"content": "".join(words)}
    chunks = [json.dumps({"choices": [{"index": 0, "delta": {"content": word}}]}) for word in words]
    if calls_tool:
        delta = {"tool_calls": [TOOL_CALL | {"index": 0, "id": f"call_{number}"}]}
        chunks = [json.dumps({"choices": [{"index": 0, "delta": delta}]})]
    body = {"choices": [{"index": 0, "message": {"role": "assistant"} | fields}], "timings": 3}
    return body, SSE, [f"data: {chunk}\n\n" for chunk in [*chunks, "[DONE]"]]


def build_response(chat, words, number):
    text = {"type": "output_text", "text": "".join(words), "annotations": []}
    item = {"id": f"msg_{number}", "type": "message", "role": "assistant", "status": "completed", "content": [text]}
    if chat.get("tools") and chat["input"][-1].get("role") == "user":
        item, words = {"type": "function_call", "call_id": "call_1"} | TOOL_CALL["function"], []
    body = {"id": f"resp_{number}", "object": "response", "model": "tiny", "status": "completed", "output": [item]}
    position = {"item_id": f"msg_{number}", "output_index": 0, "content_index": 0}
    events = format_sse(
        {"type": "response.created", "response": body | {"status": "in_progress", "output": []}},
        *({"type": "response.output_text.delta", "delta": word} | position for word in words),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": body},
    )
    return body, SSE, events


def normalize_turns(turns):
    """Return `turns` as Anthropic's API compares them: a string is one text block, and `cache_control` is ignored."""
    return [
        (
            turn["role"],
            [{"type": "text", "text": turn["content"]}]
            if isinstance(turn["content"], str)
            else [{key: block[key] for key in block if key != "cache_control"} for block in turn["content"]],
        )
        for turn in turns
    ]


def sign_prefix(chat, length=None):
    prefix = chat.get("system"), chat.get("tools"), normalize_turns(chat["messages"][:length])
    return hashlib.sha256(json.dumps(prefix, sort_keys=True).encode()).hexdigest()


def find_invalid_thinking(chat):
    """Simulate Anthropic's check: return the index of a turn whose thinking block is bound to another prefix."""
    for index, (_, blocks) in enumerate(normalize_turns(chat["messages"])):
        for block in blocks:
            signature = block.get("signature") or block.get("data")
            if signature and not signature.startswith(sign_prefix(chat, index)):
                return index
    return None


def build_message(chat, words, number):
    block = {"type": "text", "text": "".join(words)}
    if chat.get("tools") and len(chat["messages"]) == 1:
        block = {"type": "tool_use", "id": "call_1", "name": "weather", "input": {}}
    usage = {"input_tokens": 1, "output_tokens": 1}
    body = {"id": f"msg_{number}", "type": "message", "role": "assistant", "content": [block], "usage": usage}
    blocks = [({"type": "text", "text": ""}, [{"type": "text_delta", "text": word} for word in words])]
    if chat.get("model") == "thinking":
        thinking, signature = {"type": "thinking", "thinking": "", "signature": ""}, f"{sign_prefix(chat)}.{number}"
        body["content"].insert(0, thinking | {"signature": signature})
        blocks.insert(0, (thinking, [{"type": "signature_delta", "signature": signature}]))
    block_events = []
    for index, (start, deltas) in enumerate(blocks):
        block_events.append({"type": "content_block_start", "index": index, "content_block": start})
        block_events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        block_events.append({"type": "content_block_stop", "index": index})
    events = format_sse(
        {"type": "message_start", "message": body | {"content": []}},
        *block_events,
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    )
    return body, SSE, events


def build_ollama_chat(_chat, words, _number):
    def build_line(text, done):
        return {"model": "tiny", "message": {"role": "assistant", "content": text}, "done": done}

    lines = [*(build_line(word, False) for word in words), build_line("", True)]
    return build_line("".join(words), True), "application/x-ndjson", [json.dumps(line) + "\n" for line in lines]


REPLY_BUILDERS = {
    "/v1/chat/completions": build_chat_completion,
    "/v1/responses": build_response,
    "/v1/messages": build_message,
    "/api/chat": build_ollama_chat,
}
STATIC_REPLIES = {
    "/v1/messages/count_tokens": {"input_tokens": 3},
    "/api/tags": {"models": [{"model": "tiny"}]},
    "/api/ps": {"models": []},
    "/api/show": {"template": "{{ .Prompt }}", "model_info": {}},
    "/api/embed": {"embeddings": [[0.5]]},
    "/api/embeddings": {"embedding": [0.5]},
    "/api/generate": {"response": "Done."},
}
