"""How each paid API answers: a plain answer, and its events if the request asked for a stream."""

import base64
import json
import struct
import time
import zlib

USAGE = {"prompt_tokens": 9, "completion_tokens": 12, "total_tokens": 21}


def last_text(messages):
    content = messages[-1].get("content") or ""
    return content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)


def sse(data, name=None):
    return (f"event: {name}\n" if name else "").encode() + b"data: " + json.dumps(data).encode() + b"\n\n"


def cut(text, size=5):
    return [text[start : start + size] for start in range(0, len(text), size)]


def answer_text(question, how):
    return how.text or f"Answer {time.time_ns()} to: {question[:200]}"


def models(call, how):
    return {"object": "list", "data": [{"id": "gpt-test", "object": "model", "created": 1, "owned_by": "x"}]}, None


def chat(call, how):
    body = call.body
    choices = [chat_choice(body, how, index) for index in range(body.get("n") or 1)]
    envelope = {"id": f"chatcmpl-{time.time_ns()}", "created": int(time.time()), "model": body["model"]}
    answer = {**envelope, "object": "chat.completion", "choices": choices, "usage": USAGE}
    if not body.get("stream"):
        return answer, None
    pieces = [[piece] for choice in choices for piece in chat_pieces(choice)]
    chunks = [{**envelope, "object": "chat.completion.chunk", "choices": piece} for piece in pieces]
    if (body.get("stream_options") or {}).get("include_usage"):
        chunks.append({**chunks[0], "choices": [], "usage": USAGE})
    return answer, [*map(sse, chunks), b"data: [DONE]\n\n"]


def chat_choice(body, how, index):
    text, finish_reason = answer_text(last_text(body["messages"]), how), how.finish_reason
    message = {"role": "assistant", "content": None, "refusal": None}
    if how.refusal:
        message["refusal"] = "I cannot help with that."
    elif body.get("tool_choice") == "required":
        function = {"name": body["tools"][0]["function"]["name"], "arguments": json.dumps({"text": text})}
        message["tool_calls"] = [{"id": f"call_{time.time_ns()}", "type": "function", "function": function}]
        finish_reason = "tool_calls"
    else:
        message["content"] = json.dumps({"text": text}) if body.get("response_format") else text
    return {"index": index, "message": message, "logprobs": None, "finish_reason": finish_reason}


def chat_pieces(choice):
    message, deltas = choice["message"], [{"role": "assistant"}]
    for field in ("content", "refusal"):
        deltas += [{field: piece} for piece in cut(message[field] or "")]
    for index, call in enumerate(message.get("tool_calls", ())):
        deltas.append({"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]})
        arguments = cut(call["function"]["arguments"])
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": piece}}]} for piece in arguments]
    ends = [None] * len(deltas) + [choice["finish_reason"]]
    return [
        {"index": choice["index"], "delta": d, "finish_reason": end} for d, end in zip([*deltas, {}], ends, strict=True)
    ]


def responses(call, how):
    body, now = call.body, time.time_ns()
    text = answer_text(body["input"] if isinstance(body["input"], str) else last_text(body["input"]), how)
    part = (
        {"type": "refusal", "refusal": "No."}
        if how.refusal
        else {"type": "output_text", "text": text, "annotations": []}
    )
    item = {"id": f"msg_{now}", "type": "message", "role": "assistant", "status": "completed", "content": [part]}
    if body.get("tool_choice") == "required":
        function = {"call_id": f"call_{now}", "name": body["tools"][0]["name"], "arguments": json.dumps({"text": text})}
        item = {"id": f"fc_{now}", "type": "function_call", "status": "completed", **function}
    reasoning = {"id": f"rs_{now}", "type": "reasoning", "summary": [{"type": "summary_text", "text": "Thinking."}]}
    echoed = ("model", "metadata", "user", "prompt_cache_key", "instructions", "previous_response_id")
    answer = {
        "id": f"resp_{now}",
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "error": None,
        **{name: body.get(name) for name in echoed},
        "output": [reasoning, item] if body.get("reasoning") else [item],
        "usage": {"input_tokens": 9, "output_tokens": 12, "total_tokens": 21},
    }
    if not body.get("stream"):
        return answer, None
    events = [("created", {"response": answer | {"status": "in_progress", "output": []}})]
    for index, output in enumerate(answer["output"]):
        at = {"output_index": index, "item_id": output["id"], "content_index": 0}
        events.append(("output_item.added", {**at, "item": output | ({"content": []} if "content" in output else {})}))
        if output.get("content") and not how.refusal:
            events.append(("content_part.added", {**at, "part": part | {"text": ""}}))
            events += [("output_text.delta", {**at, "delta": piece, "logprobs": []}) for piece in cut(text)]
        events.append(("output_item.done", {**at, "item": output}))
    numbered = enumerate([*events, ("completed", {"response": answer})])
    return answer, [
        sse({"type": f"response.{name}", "sequence_number": n, **data}, f"response.{name}")
        for n, (name, data) in numbered
    ]


def messages(call, how):
    body = call.body
    text, blocks = answer_text(last_text(body["messages"]), how), []
    if body.get("thinking"):
        deltas = [{"type": "thinking_delta", "thinking": "Hm."}, {"type": "signature_delta", "signature": "c2ln"}]
        blocks.append(
            ({"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}, {"thinking": "", "signature": ""}, deltas)
        )
    if body.get("tool_choice"):
        use = {"type": "tool_use", "id": "toolu_1", "name": body["tools"][0]["name"], "input": {"text": text}}
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in ["", *cut(json.dumps(use["input"]))]]
        blocks.append((use, {"input": {}}, deltas))
    else:
        blocks.append(
            ({"type": "text", "text": text}, {"text": ""}, [{"type": "text_delta", "text": t} for t in cut(text)])
        )
    ending = {
        "stop_reason": "refusal" if how.refusal else "tool_use" if body.get("tool_choice") else "end_turn",
        "stop_sequence": None,
    }
    envelope = {"id": f"msg_{time.time_ns()}", "type": "message", "role": "assistant", "model": body["model"]}
    answer = {
        **envelope,
        "content": [block for block, *_ in blocks],
        **ending,
        "usage": {"input_tokens": 9, "output_tokens": 12},
    }
    if not body.get("stream"):
        return answer, None
    opening = {**envelope, "content": [], **dict.fromkeys(ending), "usage": {"input_tokens": 9, "output_tokens": 1}}
    events = [("message_start", {"message": opening}), ("ping", {})]
    for index, (block, empty, deltas) in enumerate(blocks):
        events.append(("content_block_start", {"index": index, "content_block": block | empty}))
        events += [("content_block_delta", {"index": index, "delta": delta}) for delta in deltas]
        events.append(("content_block_stop", {"index": index}))
    events += [("message_delta", {"delta": ending, "usage": {"output_tokens": 12}}), ("message_stop", {})]
    return answer, [sse({"type": name, **data}, name) for name, data in events]


def vector_of(given, dimensions=8):
    seed = zlib.crc32(repr(given).encode())
    return [(seed * (place + 1) % 1024) / 1024 for place in range(dimensions)]


def embeddings(call, how, embed=None):
    body = call.body
    inputs = [body["input"]] if isinstance(body["input"], str) or isinstance(body["input"][0], int) else body["input"]
    vectors = embed(inputs) if embed else [vector_of(given, body.get("dimensions", 8)) for given in inputs]
    if body.get("encoding_format") == "base64":
        vectors = [base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode() for vector in vectors]
    data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
    usage = dict.fromkeys(("prompt_tokens", "total_tokens"), sum(map(len, inputs)))
    return {"object": "list", "data": data, "model": body["model"], "usage": usage}, None


ROUTES = {
    "/chat/completions": chat,
    "/responses": responses,
    "/messages": messages,
    "/embeddings": embeddings,
    "/models": models,
}
