"""Writes a trained verifier in the form that is served."""

import copy
import gzip
import json
from pathlib import Path

from tokenizers import Tokenizer
from transformers import AlbertForSequenceClassification

from models.training.families import read_lexicon
from models.verifier import LEXICON_FILE, TOKENIZER_FILE


def export(model: AlbertForSequenceClassification, tokenizer: Tokenizer, folder: Path) -> None:
    """Half precision and a compressed tokenizer keep the whole under 25 MB."""
    model.config.id2label = {0: "same_answer", 1: "same_intent"}
    model.config.label2id = {"same_answer": 0, "same_intent": 1}
    copy.deepcopy(model).half().save_pretrained(folder)
    (folder / LEXICON_FILE).write_text(json.dumps(read_lexicon(), separators=(",", ":")))
    (folder / TOKENIZER_FILE).write_bytes(gzip.compress(tokenizer.to_str().encode(), mtime=0))
