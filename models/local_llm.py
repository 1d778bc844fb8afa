"""The small chat model behind the model name `local`."""

from collections.abc import Iterator
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, TopPLogitsWarper, logging

from models.files import locate
from models.runners import Hardware


class LocalLLM:
    def __init__(self, name: str, hardware: Hardware) -> None:
        torch.set_num_threads(hardware.threads)
        logging.disable_progress_bar()
        folder = locate(name)
        dtype = torch.float16 if hardware.device == "cuda" else torch.float32
        self._tokenizer: Any = AutoTokenizer.from_pretrained(folder)
        self._model: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
        self._model.to(hardware.device).eval()
        self.context_tokens: int = self._model.config.max_position_embeddings

    def prompt(self, messages: list[dict[str, str]]) -> list[int]:
        return list(self._tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False))

    def generate(self, prompt: list[int], temperature: float, top_p: float, seed: int) -> Iterator[str]:
        """Yields the whole text so far after each token, until the model ends its turn."""
        generator = torch.Generator().manual_seed(seed)
        pending, past, written = prompt, None, []
        while True:
            with torch.inference_mode():
                inputs = torch.tensor([pending], device=self._model.device)
                output = self._model(inputs, cache=past, use_cache=True, logits_to_keep=1)
            logits = output.logits[:, -1].float().cpu()
            if temperature:
                warp: Any = TopPLogitsWarper(top_p)
                token = int(torch.multinomial(warp(inputs, logits / temperature).softmax(-1), 1, generator=generator))
            else:
                token = int(logits.argmax())
            if token == self._tokenizer.eos_token_id:
                return
            written.append(token)
            pending, past = [token], output[1]
            # A character can span tokens: hold it back until it is whole.
            yield self._tokenizer.decode(written, skip_special_tokens=True).rstrip("\ufffd")
