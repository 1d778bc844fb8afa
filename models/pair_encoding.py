"""Turns two questions into the verifier's input, with their differences marked."""

import re
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz.distance import LCSseq
from tokenizers import Tokenizer

from models.word_relations import WordRelations, is_slip, stem

# A token's type tells ALBERT its side, and how it relates to the other question. A small model learns
# swapped roles and single changed words far sooner when it is shown where they are.
IN_PLACE, MOVED, UNMATCHED, KIN, CONTRAST = range(5)
MARKS_PER_SIDE = 5
TOKEN_TYPES = 2 * MARKS_PER_SIDE
MAX_QUESTION_TOKENS = 128

_WORD = re.compile(r"[A-Za-z]+")
# ALBERT has no token for these. The guards compare code, addresses and signs letter for letter.
_KNOWN_MARKS = str.maketrans(
    dict(zip("\u2018\u2019\u201c\u201d_\\|{}", "''\"\" //()", strict=True))
    | {"`": "", "\u2014": ", ", "@": " at ", "~": " about ", "\u00b0": " degrees ", "^": " to the power "}
    | {"<": " less than ", ">": " greater than ", "\u00d7": " times ", "\u00f7": " divided by "}
)
# A space before punctuation means nothing, but would become a token of its own.
_LOOSE_SPACE = re.compile(r" +(?=[?!,;:.)](?!\w)|n't\b|'(?:s|re|ve|m|ll|d)\b)|(?<=\() +")
_stem = lru_cache(maxsize=2**14)(stem)


class Question(NamedTuple):
    ids: list[int]
    words: dict[str, list[int]]  # where each word's tokens are


class EncodedPair(NamedTuple):
    ids: list[int]
    types: list[int]


class PairEncoder:
    def __init__(self, tokenizer: Tokenizer, relations: WordRelations | None) -> None:
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True  # a user's "[SEP]" is text
        self._tokenizer = tokenizer
        self._relations = relations
        self._start, self._separator, self._unknown = map(tokenizer.token_to_id, ("[CLS]", "[SEP]", "<unk>"))

    def tokenize(self, text: str) -> Question:
        text = _LOOSE_SPACE.sub("", text.translate(_KNOWN_MARKS))
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        word_at = {at: word[0].lower() for word in _WORD.finditer(text) for at in range(*word.span())}
        words: dict[str, list[int]] = {}
        for position, (_, end) in enumerate(encoding.offsets):
            if end - 1 in word_at:
                words.setdefault(word_at[end - 1], []).append(position)
        return Question(encoding.ids, words)

    def reads_whole(self, question: Question) -> bool:
        return 0 < len(question.ids) <= MAX_QUESTION_TOKENS and self._unknown not in question.ids

    def join(self, first: Question, second: Question, *, with_relations: bool = True) -> EncodedPair:
        first_marks, second_marks = _presence(first, second), _presence(second, first)
        for block in LCSseq.editops(first.ids, second.ids).as_matching_blocks():
            first_marks[block.a : block.a + block.size] = [IN_PLACE] * block.size
            second_marks[block.b : block.b + block.size] = [IN_PLACE] * block.size
        if self._relations and with_relations:
            _mark_relations(self._relations, first, second, first_marks)
            _mark_relations(self._relations, second, first, second_marks)
        return EncodedPair(
            [self._start, *first.ids, self._separator, *second.ids, self._separator],
            [IN_PLACE, *first_marks, IN_PLACE, *(MARKS_PER_SIDE + mark for mark in [*second_marks, IN_PLACE])],
        )


def _presence(own: Question, other: Question) -> list[int]:
    present = set(other.ids)
    return [MOVED if token in present else UNMATCHED for token in own.ids]


def _mark_relations(relations: WordRelations, own: Question, other: Question, marks: list[int]) -> None:
    theirs = other.words.keys() - own.words.keys()
    for word in own.words.keys() - other.words.keys():
        # A misspelt word falls into several tokens. "Form" and "from", one token each, are two words.
        mistypable = (their for their in theirs if len(own.words[word]) + len(other.words[their]) > 2)
        if any(relations.kin(_stem(word), _stem(their)) for their in theirs):
            mark = KIN
        elif any(relations.contrast(_stem(word), _stem(their)) for their in theirs):
            mark = CONTRAST
        elif any(is_slip(word, their) for their in mistypable):
            mark = KIN
        else:
            continue
        for position in own.words[word]:
            marks[position] = mark
