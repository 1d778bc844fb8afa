"""Generated near misses, and generated rewordings so that an edit as such does not mean "different"."""

import random
import re
from collections.abc import Callable, Iterator

from models.training.examples import UNKNOWN, Example
from models.training.families import read_lexicon

FRAMES = [
    ["How do I ", "How can I ", "How to ", "What's the way to ", "How does one ", "Tell me how to ", "Show me how to "],
    ["What is ", "What's ", "Tell me ", "Can you tell me ", "I'd like to know "],
    ["What are ", "List ", "Tell me ", "Can you name "],
    ["Write a ", "Create a ", "Please write a ", "Can you write a ", "Give me a ", "I need a "],
    ["Is it possible to ", "Is there a way to ", "Can I ", "Is there any way to "],
    ["Give me ", "Provide ", "Can you give me ", "I need "],
    ["Explain ", "Please explain ", "Can you explain ", "Help me understand "],
]
OPENERS = ["Hi, ", "Hey, ", "Quick question: ", "Hello! ", "Just wondering, ", "Please help: ", "So ", "OK, "]
CLOSERS = [" Thanks!", " Thank you.", " please", " Thanks in advance.", " Any help appreciated."]
QUESTION_WORDS = ["Why", "When", "Where", "How", "How often"]
INSTRUCTIONS = (
    "Answer in French.|Reply in Japanese.|Use bullet points.|Answer in one word.|Give it as JSON.|Put it in a table."
    "|Explain it to a child.|Be very brief.|Go into detail.|Answer as a poem.|Cite sources.|Use a formal tone."
    "|Show your working.|Give an example.|Answer yes or no.|Make it funny.|I am a beginner.|I am pregnant."
).split("|")
CONDITIONS = (
    "in Canada|in winter|at night|for children|for free|on a Mac|on Android|in the Middle Ages|by hand|for a dog"
    "|under Islamic law|in Java|as a student|after surgery|offline|in space|on a budget|permanently|abroad|per capita"
).split("|")

_WORD = re.compile(r"[A-Za-z][A-Za-z'-]*")
_RELATION = re.compile(
    r"\b(\w{3,})( (?:than|into|to|before|after|causes?|beat|over|from|inside) (?:an? |the )?)(\w{3,})\b"
)
_FROM_TO = re.compile(r"\b(from (?:an? |the |my )?)(\w+)( to (?:an? |the |my )?)(\w+)")
_NAME = re.compile(r"(?<=[a-z] )[A-Z][a-z]{3,}")


class Lexicon:
    """Sets of words and phrases that can stand in one another's place."""

    def __init__(self, sets: list[list[str]]) -> None:
        self._others: dict[str, list[str]] = {}
        for members in sets:
            for member in members:
                self._others.setdefault(member, []).extend(other for other in members if other != member)

    def replace_one(self, text: str, rng: random.Random) -> str:
        words = list(_WORD.finditer(text))
        spans = [(first.start(), last.end()) for at, first in enumerate(words) for last in words[at : at + 3]]
        known = [(start, end) for start, end in spans if self._others.get(text[start:end])]
        if not known:
            return text
        # Longer words are rarer and have fewer senses.
        start, end = rng.choices(known, [(end - start) ** 2 for start, end in known])[0]
        return text[:start] + rng.choice(self._others[text[start:end]]) + text[end:]


class Editor:
    def __init__(self, rng: random.Random, texts: list[str]) -> None:
        self._rng = rng
        self._synonyms = Lexicon(read_lexicon()["synonyms"])
        self._contrasts = Lexicon(read_lexicon()["contrasts"])
        self._names = sorted({name for text in texts for name in _NAME.findall(text)})

    def pairs(self, a: str, b: str) -> Iterator[Example]:
        """From two wordings of a question (or one, twice), a rewording and a near miss that look alike."""
        reworded = self._reword(b)
        if reworded != a and self._rng.random() < 0.7:
            yield Example(a, reworded, 1, 1)
        meaning_edits: list[Callable[[str], str]] = [
            self._contrast,
            self._swap_roles,
            self._rename,
            self._ask_otherwise,
        ]
        edit = self._rng.choices([*meaning_edits, self._add_condition], [8, 5, 3, 2, 3])[0]
        source = self._rng.choice([b, reworded])
        if (edited := edit(source)).lower() not in (source.lower(), a.lower()):
            yield Example(a, edited, 0, 0 if edit in meaning_edits else UNKNOWN)

    def retype(self, text: str) -> str:
        """As another person might type the same words. Applied to both classes, so style predicts nothing."""
        chance = self._rng.random()
        if chance < 0.12:
            return text.rstrip("?.")
        if chance < 0.15:
            return self._rng.choice(OPENERS) + text
        if chance < 0.17:
            return text + self._rng.choice(CLOSERS)
        if chance < 0.22 and text[-1].isalnum():
            return text + "?"
        if chance > 0.98 and (places := [pair.start() for pair in re.finditer(r"(?<=[a-z])[a-z]{2}", text)]):
            at = self._rng.choice(places)
            return text[:at] + text[at + 1] + text[at] + text[at + 2 :]
        return text

    def _reword(self, text: str) -> str:
        if self._rng.random() < 0.6:
            for frames in FRAMES:
                if frame := next((frame for frame in frames if text.lower().startswith(frame.lower())), None):
                    text = self._rng.choice(frames) + text[len(frame) :]
                    break
        for _ in range(self._rng.choice([0, 1, 1, 2])):
            text = self._synonyms.replace_one(text, self._rng)
        return text

    def _contrast(self, text: str) -> str:
        return self._contrasts.replace_one(text, self._rng)

    def _swap_roles(self, text: str) -> str:
        if _FROM_TO.search(text):
            return _FROM_TO.sub(r"\1\4\3\2", text, count=1)
        relation = _RELATION.search(text)
        if (
            relation
            and (relation[1].istitle() == relation[3].istitle())
            and (relation[1].istitle() or " to " not in relation[2])
        ):
            return _RELATION.sub(r"\3\2\1", text, count=1)
        return self._contrast(text)

    def _rename(self, text: str) -> str:
        names = _NAME.findall(text)
        return text.replace(self._rng.choice(names), self._rng.choice(self._names), 1) if names else text

    def _ask_otherwise(self, text: str) -> str:
        asked = re.match(r"(why|when|where|how) (?=(?:do|does|did|is|are|was|were|can|should) )", text, re.IGNORECASE)
        if not asked:
            return text
        near = {"why": "how", "how": "why" if " I " not in text else "where"}.get(asked[1].lower())
        return self._rng.choice([word for word in QUESTION_WORDS if word.lower() != near]) + text[asked.end(1) :]

    def _add_condition(self, text: str) -> str:
        if self._rng.random() < 0.5:
            return f"{text} {self._rng.choice(INSTRUCTIONS)}"
        stem = text.rstrip("?.")
        return f"{stem} {self._rng.choice(CONDITIONS)}{text[len(stem) :]}"
