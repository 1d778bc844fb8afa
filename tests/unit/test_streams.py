import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletionChunk

from pipeline.protocols.base import MALFORMED
from pipeline.protocols.chat import ChatAdapter
from pipeline.protocols.chat_stream import ChatAssembler, replay
from pipeline.protocols.sse import EventParser
from tests.support.server import chat_body
from tests.support.wire_formats import USAGE, sse
from tests.unit.test_keys import values

text = st.text(min_size=1, max_size=30)
calls = st.fixed_dictionaries(
    {"id": text, "type": st.just("function"), "function": st.fixed_dictionaries({"name": text, "arguments": text})}
)
messages = st.fixed_dictionaries(
    {"role": st.just("assistant"), "content": text}, optional={"reasoning_content": text}
) | st.fixed_dictionaries(
    {"role": st.just("assistant"), "content": st.none(), "tool_calls": st.lists(calls, min_size=1, max_size=3)}
)
cuts = st.lists(st.integers(0, 2000), max_size=20)


@st.composite
def answers(draw):
    choices = [
        {
            "index": index,
            "message": message,
            "logprobs": None,
            "finish_reason": "stop" if message["content"] else "tool_calls",
        }
        for index, message in enumerate(draw(st.lists(messages, min_size=1, max_size=3)))
    ]
    return {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": choices, "usage": USAGE}


def in_pieces(data, points):
    points = [0, *sorted(min(point, len(data)) for point in points), len(data)]
    return [data[start:end] for start, end in itertools.pairwise(points)]


def assemble(*chunks):
    assembler = ChatAssembler()
    for chunk in chunks:
        assembler.feed(chunk)
    return assembler.answer()


def storable(answer, **fields):
    adapter = ChatAdapter()
    try:
        return adapter.assess(answer, adapter.parse(chat_body("q", **fields))).storable
    except MALFORMED:
        return False


@given(answers(), cuts, st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_replay_then_assembly_gives_the_answer_back(answer, points, newline):
    assert assemble(*in_pieces(replay(answer, include_usage=True).replace(b"\n", newline), points)) == answer


@given(answers())
def test_the_sdk_accumulates_a_replay_into_the_answer(answer):
    state = ChatCompletionStreamState()
    *events, done = EventParser().feed(replay(answer, include_usage=True))
    for data in events:
        state.handle_chunk(ChatCompletionChunk.model_validate_json(data))
    assert done == b"[DONE]"
    assert state.current_completion_snapshot.usage.total_tokens == USAGE["total_tokens"]
    for seen, stored in zip(state.current_completion_snapshot.choices, answer["choices"], strict=True):
        assert (seen.message.content, seen.finish_reason) == (stored["message"]["content"], stored["finish_reason"])
        arguments = [call["function"]["arguments"] for call in stored["message"].get("tool_calls", [])]
        assert [call.function.arguments for call in seen.message.tool_calls or []] == arguments


@given(st.lists(st.tuples(st.integers(0, 1), st.text(max_size=5)), max_size=20))
def test_interleaved_choices_are_kept_apart(deltas):
    stream = [
        sse({"choices": [{"index": index, "delta": {"role": "assistant", "content": piece}}]})
        for index, piece in deltas
    ]
    for choice in assemble(*stream)["choices"]:
        assert choice["message"] == {
            "role": "assistant",
            "content": "".join(p for i, p in deltas if i == choice["index"]),
        }


@given(answers(), st.floats(0, 1))
def test_a_stream_cut_before_its_last_finish_reason_is_never_storable(answer, share):
    stream = replay(answer, include_usage=False).removesuffix(b"data: [DONE]\n\n")
    n = len(answer["choices"])
    assert storable(assemble(stream), n=n)
    assert not storable(assemble(stream[: int(share * (len(stream) - 1))]), n=n)


@given(st.lists(st.binary() | values.map(sse) | values.map(lambda value: sse({"choices": [{"delta": value}]}))))
def test_garbage_is_never_storable_and_never_raises(chunks):
    assert not storable(assemble(*chunks))


@pytest.mark.parametrize("bad", [sse({"error": {"message": "boom"}}), b"data: {not json\n\n"])
def test_an_error_anywhere_spoils_the_stream(bad):
    good = sse({"choices": [{"index": 0, "delta": {"content": "hi"}, "finish_reason": "stop"}]})
    assert storable(assemble(good))
    assert not storable(assemble(bad, good))
    assert not storable(assemble(good, bad))


def test_comments_and_multi_line_data_follow_the_standard():
    (data,) = EventParser().feed(b': keep-alive\n\nevent: x\ndata:{"a":\ndata: 1}\n\n')
    assert json.loads(data) == {"a": 1}


def test_log_probabilities_are_joined():
    stream = [sse({"choices": [{"delta": {"content": t}, "logprobs": {"content": [{"token": t}]}}]}) for t in "ab"]
    assert assemble(*stream)["choices"][0]["logprobs"] == {"content": [{"token": "a"}, {"token": "b"}]}
