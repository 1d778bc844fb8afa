"""The training loop, which resumes from its own checkpoint."""

import logging
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import binary_cross_entropy_with_logits, gelu
from torch.nn.utils.rnn import pad_sequence
from transformers import AlbertForSequenceClassification, get_linear_schedule_with_warmup

from models.pair_encoding import (
    CONTRAST,
    IN_PLACE,
    KIN,
    MARKS_PER_SIDE,
    TOKEN_TYPES,
    UNMATCHED,
    EncodedPair,
    PairEncoder,
)
from models.training.examples import Example

log = logging.getLogger(__name__)

BATCH_PAIRS = 32
BATCHES_SORTED_TOGETHER = 100
CHECKPOINT_STEPS = 200
NEW_WEIGHTS_SPEEDUP = 10
WITHOUT_RELATIONS_SHARE = 0.15  # the word lists have gaps, so the model must also cope without them

Labelled = tuple[EncodedPair, tuple[float, float]]


def untrained_verifier(base: str) -> AlbertForSequenceClassification:
    """A pretrained ALBERT with two heads, and a token type for each mark on each side."""
    model = AlbertForSequenceClassification.from_pretrained(
        base, num_labels=2, hidden_act="gelu", classifier_dropout_prob=0.0
    )
    embeddings = model.albert.embeddings
    types = embeddings.token_type_embeddings.weight.detach().repeat_interleave(MARKS_PER_SIDE, dim=0)
    offsets = torch.randn(MARKS_PER_SIDE, types.shape[1]) * 0.01
    embeddings.token_type_embeddings = torch.nn.Embedding(
        TOKEN_TYPES, types.shape[1], _weight=types + offsets.repeat(2, 1)
    )
    model.config.type_vocab_size = TOKEN_TYPES
    return model


@torch.no_grad()
def seed_relation_marks(model: AlbertForSequenceClassification) -> None:
    """Starts the marks that the first pass never sees from those that it has learnt."""
    marks = model.albert.embeddings.token_type_embeddings.weight.view(2, MARKS_PER_SIDE, -1)
    marks[:, KIN] = (marks[:, IN_PLACE] + marks[:, UNMATCHED]) / 2
    marks[:, CONTRAST] = marks[:, UNMATCHED] + (marks[:, UNMATCHED] - marks[:, IN_PLACE]) / 2


def fit(
    model: AlbertForSequenceClassification,
    encoder: PairEncoder,
    examples: Sequence[Example],
    learning_rate: float,
    checkpoint: Path,
) -> None:
    """One pass over `examples`."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.nn.Module.to(model, device).train()
    batches = _batches(encoder, examples)
    optimizer = _optimizer(model, learning_rate)
    schedule = get_linear_schedule_with_warmup(optimizer, len(batches) // 20, len(batches))
    parts = {"model": model, "optimizer": optimizer, "schedule": schedule}
    if checkpoint.exists():
        for name, state in torch.load(checkpoint, map_location=device).items():
            parts[name].load_state_dict(state)
    losses = []
    for step in range(schedule.last_epoch + 1, len(batches) + 1):
        loss = _loss(model, batches[step - 1], device)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        if step % CHECKPOINT_STEPS == 0 or step == len(batches):
            log.info("step %d of %d: loss %.3f", step, len(batches), sum(losses) / len(losses))
            losses.clear()
            partial = checkpoint.with_suffix(".partial")
            torch.save({name: part.state_dict() for name, part in parts.items()}, partial)
            partial.replace(checkpoint)


def _optimizer(model: torch.nn.Module, learning_rate: float) -> torch.optim.Optimizer:
    new: list[torch.Tensor] = []
    pretrained: list[torch.Tensor] = []
    for name, weights in model.named_parameters():
        (new if "token_type" in name or "classifier" in name else pretrained).append(weights)
    groups: list[dict[str, Any]] = [{"params": pretrained}, {"params": new, "lr": learning_rate * NEW_WEIGHTS_SPEEDUP}]
    return torch.optim.AdamW(groups, lr=learning_rate, betas=(0.9, 0.98), fused=True)


def _batches(encoder: PairEncoder, examples: Sequence[Example]) -> list[list[Labelled]]:
    """Shuffled batches of pairs of about one length, so that little is padding."""
    rng = random.Random(0)
    labelled: list[Labelled] = []
    for example in examples:
        sides = [encoder.tokenize(example.a), encoder.tokenize(example.b)]
        if all(map(encoder.reads_whole, sides)):
            rng.shuffle(sides)
            pair = encoder.join(sides[0], sides[1], with_relations=rng.random() > WITHOUT_RELATIONS_SHARE)
            labelled.append((pair, (example.same_answer, example.same_intent)))
    rng.shuffle(labelled)
    batches = []
    window = BATCH_PAIRS * BATCHES_SORTED_TOGETHER
    for start in range(0, len(labelled), window):
        ordered = sorted(labelled[start : start + window], key=lambda row: len(row[0].ids))
        batches += [ordered[at : at + BATCH_PAIRS] for at in range(0, len(ordered), BATCH_PAIRS)]
    rng.shuffle(batches)
    return batches


def _loss(model: AlbertForSequenceClassification, batch: list[Labelled], device: torch.device) -> torch.Tensor:
    def padded(rows: list[list[int]], padding: int) -> torch.Tensor:
        return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=padding).to(device)

    with torch.autocast(device.type, dtype=torch.bfloat16):
        logits = _logits(
            model, padded([pair.ids for pair, _ in batch], 0), padded([pair.types for pair, _ in batch], -1)
        )
    targets = torch.tensor([targets for _, targets in batch], dtype=torch.float32, device=device)
    losses = binary_cross_entropy_with_logits(logits.float(), targets.nan_to_num(), reduction="none")
    return (losses * ~targets.isnan()).mean()


def _logits(model: Any, ids: torch.Tensor, types: torch.Tensor) -> Any:
    """The model's own forward pass, a third quicker on a CPU: its last layer computes only the token that is read."""
    albert = model.albert
    layer = albert.encoder.albert_layer_groups[0].albert_layers[0]
    attention = layer.attention
    padding = (types < 0)[:, None, None, :]

    def heads(x: Any) -> Any:
        return x.unflatten(2, (model.config.num_attention_heads, -1)).transpose(1, 2)

    hidden = albert.encoder.embedding_hidden_mapping_in(albert.embeddings(ids, types.clamp(min=0)))
    for remaining in range(model.config.num_hidden_layers, 0, -1):
        asking = hidden if remaining > 1 else hidden[:, :1]
        query, key = heads(attention.query(asking)), heads(attention.key(hidden))
        weights = (query @ key.mT * query.shape[-1] ** -0.5).masked_fill(padding, -torch.inf).softmax(-1)
        attended = (weights @ heads(attention.value(hidden))).transpose(1, 2).flatten(2)
        hidden = attention.LayerNorm(asking + attention.dense(attended))
        hidden = layer.full_layer_layer_norm(hidden + layer.ffn_output(gelu(layer.ffn(hidden))))
    return model.classifier(albert.pooler(hidden[:, 0]).tanh())
