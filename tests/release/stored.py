"""The folders that the release stored, with weights made from a seed."""

import json
import shutil
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

RELEASE = Path(__file__).parent / "0.1.0"
WIDTH, LAYERS, BYTE_TOKENS = 32, 2, 257  # the end token, the bytes, and then whole words
DATA = "data.source=test.en", "data.reference=test.fr"
MODEL = "model.dtype=float32", "device=cpu"
DECODING = *MODEL, "max_target_tokens=12"
BASE = "model.name=base", "target_lang=fr"
TRAINING = *BASE, *DATA, *MODEL, "batch_size=2", "train.max_steps=2"
RUNS = {
    "finished": ("policy.k=2", "cache=keep", "source_rate=150"),
    "half": ("policy=custom", "policy._target_=released_policy.Lagging", "+policy.words=2"),
    "talk": ("segment=auto", "search=beam", "search.beam_size=2"),
}
CHECKPOINTS = {
    "full": ("positions=contiguous", "prompt.template={source} ="),
    "lora": ("lora.rank=2", "lora.modules=[q_proj]", "position_offset=100"),
    "conversational": ("method=conversational",),
}


def expected(name):
    return json.loads((RELEASE / f"{name}.json").read_text(encoding="utf-8"))


def unpack(folder):
    shutil.copytree(RELEASE / "stored", folder, dirs_exist_ok=True)
    for name in ("base", *CHECKPOINTS):
        if name != "base":
            shutil.copy(Path(folder, "base/tokenizer.json"), Path(folder, name))
        write_weights(Path(folder, name))


def write_weights(folder):
    random = np.random.RandomState(len(folder.name))  # numpy promises that this stream stays

    def drawn(*shape):
        return random.normal(0, 0.2, shape).astype(np.float32)

    layers = [f"model.layers.{layer}" for layer in range(LAYERS)]
    if (folder / "adapter_config.json").exists():
        weights = {
            f"base_model.model.{layer}.self_attn.q_proj.lora_{side}.weight": drawn(*shape)
            for layer in layers
            for side, shape in [("A", (2, WIDTH)), ("B", (WIDTH, 2))]
        }
        save_file(weights, folder / "adapter_model.safetensors", {"format": "pt"})
        return
    size = json.loads((folder / "config.json").read_text())["vocab_size"]
    weights = {f"{name}.weight": drawn(size, WIDTH) for name in ("model.embed_tokens", "lm_head")}
    weights["lm_head.weight"][1:BYTE_TOKENS] = 0  # so that it writes words
    parts = [*(f"self_attn.{one}" for one in "qkvo"), "mlp.gate", "mlp.up", "mlp.down"]
    for layer in layers:
        weights |= {f"{layer}.{part}_proj.weight": drawn(WIDTH, WIDTH) for part in parts}
    norms = [f"{one}.{at}_layernorm" for one in layers for at in ("input", "post_attention")]
    weights |= {f"{norm}.weight": np.ones(WIDTH, np.float32) for norm in (*norms, "model.norm")}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def outputs(run):
    lines = map(json.loads, Path(run, "instances.log").read_text().splitlines())
    return [[line["prediction"], line["delays"]] for line in lines]
