"""Which of a matched entry's answers is served, or whether a fresh one is asked for."""

import math
import random
from collections.abc import Sequence
from typing import Protocol

from pipeline.plugins import load_plugin
from pipeline.policy import PostProcessorOptions

HOTTEST = 2  # the highest temperature that OpenAI takes


class PostProcessor(Protocol):
    def choose(self, answers: Sequence[str], temperature: float) -> int | None:
        """The place of the answer to serve, the oldest being 0, or None to ask the LLM for another."""


class ByTemperature:
    def __init__(self, seed: int | None = None) -> None:
        self._random = random.Random(seed)

    def choose(self, answers: Sequence[str], temperature: float) -> int | None:
        if temperature <= 0:
            return 0
        if self._random.random() < min(1, temperature / HOTTEST) / len(answers):
            return None
        places = range(len(answers))
        return self._random.choices(places, [math.exp(-place / temperature) for place in places])[0]


def load_post_processor(options: PostProcessorOptions) -> PostProcessor | None:
    """None for `most-similar`, which serves the best match as it is."""
    if options.kind == "most-similar":
        return None
    path = f"{__name__}:ByTemperature" if options.kind == "temperature" else options.kind
    loaded: PostProcessor = load_plugin(path, "choose", options.options)
    return loaded
