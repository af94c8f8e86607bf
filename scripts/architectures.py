"""Try every causal and seq2seq architecture of transformers, and list them in docs/models.md.

Each is admitted by its default config, with fewer layers. Another miniature of it, with other
weights, then streams a sentence through the engine, and is held to the stock model and to the
training invariant.

    .venv/bin/python scripts/architectures.py
"""

import argparse
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from bench.workload import train_tokenizer
from transformers.models.auto import modeling_auto as auto

from simulmask import InputError, ModelCard, Setup, WaitK, Wording
from simulmask.corpora.corpus import SAMPLE_FOLDER, Corpus
from simulmask.errors import summary
from simulmask.models.admission import Admission
from simulmask.models.architecture import miniature, text_config
from simulmask.models.masked_pass import MaskedPass
from simulmask.training.examples import replay
from simulmask.training.objectives.supervised import Supervised
from simulmask.training.pairs import Pairs
from simulmask.training.schedules import reads_under
from simulmask.training.verification import verify

PAGE = Path(__file__).parents[1] / "docs" / "models.md"
NAMES = sorted(
    {*auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, *auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES}
)
TOLERANCE = 1e-3
_WORDS = 1024
_DEPTHS = "num_hidden_layers", "num_layers", "n_layer", "n_layers"
_LFM = {"num_hidden_layers": 4, "layer_types": ["conv", "conv", "full_attention", "conv"]}
# What a default config leaves open, or has otherwise than the published models.
COMPLETIONS: dict[str, dict[str, Any]] = {
    "bamba": {"attn_layer_indices": [2]},
    "deepseek_v2": {"num_experts_per_tok": 6},
    "dots1": {"n_routed_experts": 8, "n_shared_experts": 1, "num_experts_per_tok": 2},
    "granitemoehybrid": {"num_hidden_layers": 4, "layer_types": ["mamba", "attention"] * 2},
    "hunyuan_v1_dense": {"head_dim": 128},
    "hunyuan_v1_moe": {"head_dim": 128},
    "lfm2": _LFM,
    "lfm2_moe": _LFM,
    "ministral": {"head_dim": 128},
    "nemotron": {"num_key_value_heads": 8},
}
_HEADING = "## Architectures"
_HEAD = """

`scripts/architectures.py` writes this section, here for transformers {version}. Each architecture
that runs has streamed a sentence to within 1e-3 of its stock logits. A real model is judged by its
own config, and may differ from its row. One that is not listed takes the stock tier.

| tier | positions, or remark | `model_type` |
|---|---|---|
"""


class Outcome(NamedTuple):
    tier: str  # packed, stock, refused, unbuilt, or WRONG
    note: str


@cache
def tokenizer(ends_text: bool) -> Any:
    corpus = Corpus.read(SAMPLE_FOLDER / "sample.en", SAMPLE_FOLDER / "sample.fr")
    trained = train_tokenizer(corpus, _WORDS - 32, ends_text)
    trained.add_tokens(["eng_Latn", "fra_Latn"], special_tokens=True)
    return trained


def examine(name: str, device: torch.device | str = "cpu", **changes: Any) -> Outcome:
    with warnings.catch_warnings(action="ignore"):
        try:
            card, model = _build(name, COMPLETIONS.get(name, {}) | changes)
        except InputError as error:
            return Outcome("refused", str(error).replace(f" {name}", ""))
        except Exception as error:
            return Outcome("unbuilt", summary(error))
        admission = card.admission
        kept = [] if card.config.is_encoder_decoder else admission.schemes
        for scheme in (None, *(one for one in kept if one not in ("arrival", "alibi_unmodified"))):
            try:
                if not (worst := _difference(card, model.to(device), scheme)) < TOLERANCE:
                    return Outcome("WRONG", f"off by {worst:.1e} with {scheme or 'recompute'}")
            except Exception as error:
                return Outcome("WRONG", f"{summary(error)} with {scheme or 'recompute'}")
    if admission.obstacle:
        return Outcome("stock", _stock_note(admission))
    return Outcome("packed", ", ".join(f"`{one}`" for one in kept) or "encoder-decoder")


def _stock_note(admission: Admission) -> str:
    way = admission.resumption
    cache = f"cached; new tokens: {way.stride.value}" if way else "no cache"
    return f"{cache}; {'batched' if (way or admission).batches else 'a sentence at a time'}"


def _build(name: str, settings: dict[str, Any]) -> tuple[ModelCard, Any]:
    config = transformers.AutoConfig.for_model(name, **settings)
    with suppress(Exception):  # not every config can do with fewer layers
        return _card_and_model(type(config).from_dict(_shallow(config.to_dict())))
    return _card_and_model(config)


def _shallow(settings: dict[str, Any]) -> dict[str, Any]:
    """With the fewest layers, from six on, that still hold one of each kind."""
    settings = {
        key: _shallow(one) if isinstance(one, dict) else one for key, one in settings.items()
    }
    if not (key := next((one for one in _DEPTHS if settings.get(one)), None)):
        return settings
    depth = settings[key]
    lists = {
        name: one for name, one in settings.items() if isinstance(one, list) and len(one) == depth
    }
    least = max([6, *(one.index(kind) + 1 for one in lists.values() for kind in one)])
    return settings | {key: min(depth, least)} | {name: one[:least] for name, one in lists.items()}


def _card_and_model(config: Any) -> tuple[ModelCard, Any]:
    for part in (config, text_config(config)):
        part.pad_token_id, part.bos_token_id, part.eos_token_id = 0, 0, 1
        if hasattr(part, "is_decoder") and not config.is_encoder_decoder:
            part.is_decoder = True  # as BERT and its kin need, to write
    if config.is_encoder_decoder:
        config.decoder_start_token_id = 1
    card = ModelCard(config, transformers.GenerationConfig(), tokenizer(config.is_encoder_decoder))
    attention = card.admission.family.stock_attention
    model = miniature(config, attention=attention, vocabulary=_WORDS, seed=1)
    ids = torch.arange(10, 20)[None]
    paired = {"decoder_input_ids": ids} if config.is_encoder_decoder else {}
    model(input_ids=ids, use_cache=False, **paired)
    return card, model


def _difference(card: ModelCard, model: Any, scheme: str | None) -> float:
    cache, policy = "keep" if scheme else "recompute", WaitK(2)
    setup = Setup.resolve(
        card, target_lang="fr", prompt=Wording("Say: {source}."), cache=cache, positions=scheme
    )
    pair = Pairs(Corpus("", ["The museum is open today."], ["Le musée est ouvert"]), setup)[0]
    found = verify(model, setup, policy, [pair])
    if scheme:
        example = replay(setup.layout.new_tape(), pair, reads_under(policy, pair))
        embeddings = model.get_input_embeddings().weight.requires_grad_()
        (gradient,) = torch.autograd.grad(
            Supervised(MaskedPass(model, setup)).loss([example]), embeddings
        )
        embeddings.requires_grad_(False)
        assert 0 < gradient.norm() < torch.inf, "no gradient"
    return max(found.mismatch, found.from_stock, found.leak)


def section(outcomes: dict[str, Outcome]) -> str:
    groups, tiers = defaultdict(list), ["packed", "stock", "refused", "WRONG"]
    for name, (tier, note) in outcomes.items():
        if tier != "unbuilt":
            groups[tier, note].append(f"`{name}`")
    rows = sorted(groups.items(), key=lambda row: (tiers.index(row[0][0]), -len(row[1])))
    table = (f"| {tier} | {note} | {', '.join(names)} |\n" for (tier, note), names in rows)
    return _HEADING + _HEAD.format(version=transformers.__version__) + "".join(table)


def _quietly() -> None:
    transformers.logging.set_verbosity_error()
    torch.set_num_threads(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="try only these, and write no page")
    parser.add_argument("--processes", type=int)
    args, outcomes = parser.parse_args(), {}
    with ProcessPoolExecutor(args.processes, get_context("spawn"), _quietly) as pool:
        names = args.names or NAMES
        for name, outcome in zip(names, pool.map(examine, names), strict=True):
            outcomes[name] = outcome
            print(name, *outcome, flush=True)
    if not args.names:
        prose = PAGE.read_text("utf-8").partition(_HEADING)[0]
        PAGE.write_text(prose + section(outcomes), encoding="utf-8")
    raise SystemExit(any(outcome.tier == "WRONG" for outcome in outcomes.values()))


if __name__ == "__main__":
    main()
