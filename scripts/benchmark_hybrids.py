"""Tokens and process time per word for hybrid models, made to write the references at wait-3.

The models have random weights, at the widths of small published ones. To measure another version
of simulmask, copy this file into its `scripts` folder.

    .venv/bin/python scripts/benchmark_hybrids.py --source talk.en --reference talk.fr
"""

import argparse
import warnings
from functools import cached_property
from time import process_time
from typing import Any

import torch
import transformers
from bench.ours import Ours
from bench.peers import GeneratePerWord
from bench.workload import Workload

from simulmask import ModelCard, Setup

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
K = 3


def _layers(width: int, heads: int, shared: int, kinds: list[str], **rest: Any) -> dict[str, Any]:
    attention = {"num_attention_heads": heads, "num_key_value_heads": shared}
    depth = {"num_hidden_layers": len(kinds), "layer_types": kinds}
    return {"hidden_size": width, **attention, **depth, **rest}


SHAPES = {
    "qwen3_5_text": _layers(
        *(1024, 8, 2, ["linear_attention"] * 3 + ["full_attention"]),
        intermediate_size=3584,
        linear_num_value_heads=16,
    ),
    "granitemoehybrid": _layers(
        *(768, 12, 4, ["mamba"] * 7 + ["attention"]),
        shared_intermediate_size=2048,
        num_local_experts=0,
        mamba_n_heads=48,
        mamba_d_state=128,
    ),
    "lfm2": _layers(1024, 16, 8, ["conv", "conv", "full_attention"] * 2, intermediate_size=6656),
    "mamba": {"hidden_size": 768, "num_hidden_layers": 24},
    # On the packed tier, for its count of tokens, which is the same at any size.
    "llama": {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1},
}


class Hybrid(Workload):
    """It counts the tokens that enter its models, padding too."""

    tokens = 0

    @cached_property
    def card(self) -> ModelCard:
        tokenizer = transformers.AutoTokenizer.from_pretrained(TOKENIZER)
        ids = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": tokenizer.eos_token_id}
        settings = {"vocab_size": len(tokenizer), "tie_word_embeddings": True, **ids}
        config = transformers.AutoConfig.for_model(
            self.model_name, **SHAPES[self.model_name], **settings
        )
        return ModelCard(config, transformers.GenerationConfig(**ids), tokenizer)

    @cached_property
    def setup(self) -> Setup:
        return Setup.resolve(self.card, target_lang=self.target_lang, cache="recompute")

    def model(self) -> transformers.PreTrainedModel:
        def count(_: torch.nn.Module, given: tuple[torch.Tensor, ...]) -> None:
            self.tokens += given[0].numel()

        torch.manual_seed(0)
        model = self.architecture(torch.float32).eval().requires_grad_(False)
        model.get_input_embeddings().register_forward_pre_hook(count)
        return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--source", required=True)
    parser.add_argument("--reference", required=True)
    parser.add_argument("--target-lang", default="fr")
    parser.add_argument("--models", nargs="+", choices=SHAPES, default=list(SHAPES))
    systems = ["engine", "generate"]
    parser.add_argument("--systems", nargs="+", choices=systems, default=systems)
    parser.add_argument("--sentences", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=1)
    args = parser.parse_args()
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    warnings.filterwarnings("ignore", ".*stock tier")

    print(f"{'model':<18}{'system':<10}{'words':>7}{'tokens':>8}{'ms per word':>13}")
    for name in args.models:
        workload = Hybrid(name, args.source, args.reference, args.target_lang, "cpu", "float32")
        pairs = workload.pairs(args.sentences)
        words = sum(len(workload.setup.vocabulary.decode(pair.target).split()) for pair in pairs)
        for system in args.systems:
            if system == "engine":
                run = Ours(workload, K, pairs, "stock", batch_size=args.batch_size)
            else:
                run = GeneratePerWord(workload, K)
            workload.tokens, started = 0, process_time()
            run(pairs)
            each = 1000 * (process_time() - started) / words
            print(f"{name:<18}{system:<10}{words:>7}{workload.tokens:>8}{each:>13.0f}", flush=True)
            del run


if __name__ == "__main__":
    main()
