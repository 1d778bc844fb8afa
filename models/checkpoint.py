"""A local model's files and limits, which cost no model load."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

from tokenizers import Tokenizer

from models.errors import ModelError
from models.files import locate, read_json

Runtime = Literal["local", "torch", "onnx"]  # `local` picks the quickest for the hardware
ONNX_FILES = ("model.onnx", "onnx/model.onnx")


class Checkpoint:
    def __init__(self, name: str, runtime: Runtime = "local") -> None:
        """`name` is a hub name, a folder, or an ONNX file that lies in or just below its model's folder."""
        self.name, self.in_torch = name, runtime == "torch"
        if name.endswith(".onnx"):
            file = Path(name).expanduser()
            self.folder = file.parent if (file.parent / "tokenizer.json").exists() else file.parent.parent
            self.weights = [file] if file.exists() else []
        elif runtime == "onnx":
            self.folder = locate(name, ONNX_FILES)
            self.weights = [self.folder / file for file in ONNX_FILES if (self.folder / file).exists()][:1]
        else:
            self.folder = locate(name)
            self.weights = [*self.folder.glob("*.safetensors")]
        if not self.weights or not (self.folder / "tokenizer.json").exists():
            raise ModelError(f"The model {name!r} needs a tokenizer.json, and safetensors weights or an ONNX file.")
        self.source = self.weights[0] if self.weights[0].suffix == ".onnx" else self.folder
        self.config = read_json(self.folder / "config.json")
        positions = self.config.get("max_position_embeddings", 512) - 2
        self.max_tokens: int = read_json(self.folder / "sentence_bert_config.json").get("max_seq_length") or positions

    def reads_whole(self, ids: Sequence[int]) -> bool:
        return len(ids) <= self.max_tokens and self._unknown.isdisjoint(ids)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_file(str(self.folder / "tokenizer.json"))
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True  # a user's "[SEP]" is text
        return tokenizer

    @cached_property
    def _unknown(self) -> set[int | None]:
        return {self.tokenizer.token_to_id(token) for token in ("[UNK]", "<unk>")}
