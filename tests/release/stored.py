"""The folders that the releases stored, with weights made from a seed.

They share one working folder, in which those of 0.2.0 lie under `v2`. The text is model-written.
"""

import io
import json
import shutil
from pathlib import Path
from random import Random
from zipfile import ZipFile, ZipInfo

import numpy as np
import torch
from safetensors.numpy import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from simulmask import ModelCard, Setup, Translator, WaitK, evaluate

HERE = Path(__file__).parent
RELEASES = [HERE / "0.1.0", HERE / "0.2.0"]
WIDTH, LAYERS, BYTE_TOKENS = 32, 2, 257  # the end token, the bytes, and then whole words
ADAPTER_SHAPES = {"A": (2, WIDTH), "B": (WIDTH, 2)}
DATA = "data.source=test.en", "data.reference=test.fr"
MODEL = "model.dtype=float32", "device=cpu"
DECODING = *MODEL, "max_target_tokens=12"
BARE = *DECODING, "protect=false"  # the step by which a new run gives a release's loops again
BASE = "model.name=base", "target_lang=fr"
STEPS = *BASE, *MODEL, "batch_size=2"
TRAINING = *STEPS, *DATA, "train.max_steps=2"
LORA = "lora.rank=2", "lora.modules=[q_proj]"
LAGGING = "policy=custom", "policy._target_=released_policy.Lagging", "+policy.words=2"
RUNS = {
    "finished": (*BASE, "policy.k=2", "cache=keep", "source_rate=150"),
    "half": (*BASE, *LAGGING),
    "talk": (*BASE, "segment=auto", "search=beam", "search.beam_size=2"),
    "v2/finished": (*BASE, "policy.k=3", "cache=keep", "source_rate=150"),
    "v2/half": (*BASE, *LAGGING),
    "v2/talk": (*BASE, "segment=auto", "tail=1"),
    "v2/measured": (*BASE, "metrics=[released_code.longest_silence,released_code.Variety]"),
    "v2/of_learned": ("model.name=v2/learned", "policy=learned", "policy.threshold=0.5"),
    "v2/of_pairs": ("model.name=v2/pairs", "target_lang=de", "data.reference=test.de"),
    "v2/of_lora": ("model.name=v2/lora",),
    # Of weights over 4 MiB, the releases' fingerprint read only a sample.
    "v2/of_wide": ("model.name=v2/wide", "target_lang=fr"),
}
HALF_DONE = "half", "v2/half"
LOADED, REPORT, UNFINISHED = "v2/of_loaded", "v2/report", "v2/unfinished"
MIX = ",".join(f"{{source:test.en,reference:test.{to},target_lang:{to}}}" for to in ("fr", "de"))
CHECKPOINTS = {
    "full": (*TRAINING, "positions=contiguous", "prompt.template={source} ="),
    "lora": (*TRAINING, *LORA, "position_offset=100"),
    "conversational": (*TRAINING, "method=conversational"),
    "v2/lora": (*TRAINING, *LORA),
    "v2/pairs": (*STEPS, "train.max_steps=2", f"data.mix=[{MIX}]"),
    "v2/learned": (*TRAINING, "schedule=uneven", "decision.label=regret", "decision.sentences=2"),
}
RESUMING = (
    *("train", *STEPS, *DATA, *LORA, "loss=custom", "loss._target_=released_code.Interruptible"),
    *("train.max_steps=4", "train.save_every=2", "train.log_every=1", f"output_dir={UNFINISHED}"),
)
STATE = f"{UNFINISHED}/checkpoint-2"


def read(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def expected(name):
    """The outputs of that run or checkpoint under its release."""
    return read(RELEASES[name.startswith("v2/")] / "outputs.json")[name]


def outputs(run):
    lines = map(json.loads, Path(run, "instances.log").read_text().splitlines())
    return [[line["prediction"], line["delays"]] for line in lines]


def losses(training):
    history = read(Path(training, "training.json"))["history"]
    return [entry["loss"] for entry in history if "loss" in entry]


def evaluation(name):
    """The command that made the run."""
    return "eval", *DATA, *DECODING, *RUNS[name], f"output_dir={name}"


def loaded_translator(prepare=lambda model: None):
    model = AutoModelForCausalLM.from_pretrained("base")
    card = ModelCard.of(model, AutoTokenizer.from_pretrained("base"))
    prepare(model)
    setup = Setup.resolve(card, target_lang="fr", cache="keep")
    return Translator(model, setup, max_target_tokens=12)


def evaluate_loaded(**more):
    return evaluate(
        loaded_translator(), "test.en", "test.fr", policy=WaitK(2), output_dir=LOADED, **more
    )


def unpack(folder):
    for release in RELEASES:
        shutil.copytree(release / "stored", folder, dirs_exist_ok=True)
    write_weights(folder / "base")
    for name in ("v2/wide", STATE, *CHECKPOINTS):
        complete(folder / name, folder / "base")


def complete(folder, base):
    """Add the files that are not kept here. They have the same bytes every time."""
    shutil.copy(base / "tokenizer.json", folder)
    write_weights(folder)
    if folder.name == "learned":
        write_decision(folder)
    if folder.match(STATE):
        write_state(folder)


def drawing(seed):
    random = np.random.RandomState(seed)  # numpy promises that this stream stays
    return lambda *shape: random.normal(0, 0.2, shape).astype(np.float32)


def write_weights(folder, seed=None):
    drawn = drawing(seed or len(folder.name))
    layers = [f"model.layers.{layer}" for layer in range(LAYERS)]
    if (folder / "adapter_config.json").exists():
        weights = {
            f"base_model.model.{layer}.self_attn.q_proj.lora_{side}.weight": drawn(*shape)
            for layer in layers
            for side, shape in ADAPTER_SHAPES.items()
        }
        save_file(weights, folder / "adapter_model.safetensors", {"format": "pt"})
        return
    config = read(folder / "config.json")
    size, inner = config["vocab_size"], config["intermediate_size"]
    weights = {f"{name}.weight": drawn(size, WIDTH) for name in ("model.embed_tokens", "lm_head")}
    weights["lm_head.weight"][1:BYTE_TOKENS] = 0  # so that it writes words
    parts = {f"self_attn.{one}": (WIDTH, WIDTH) for one in "qkvo"}
    parts |= {"mlp.gate": (inner, WIDTH), "mlp.up": (inner, WIDTH), "mlp.down": (WIDTH, inner)}
    for layer in layers:
        weights |= {f"{layer}.{part}_proj.weight": drawn(*shape) for part, shape in parts.items()}
    norms = [f"{one}.{at}_layernorm" for one in layers for at in ("input", "post_attention")]
    weights |= {f"{norm}.weight": np.ones(WIDTH, np.float32) for norm in (*norms, "model.norm")}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def write_decision(folder, seed=1):
    drawn, units = drawing(seed), 128
    arrays = {"format_version": np.array(1), "layer": np.array(2)}
    arrays |= {"inner": drawn(units, WIDTH + 5), "inner_bias": drawn(units)}
    arrays |= {"outer": drawn(1, units), "outer_bias": drawn(1)}
    with ZipFile(folder / "decision.npz", "w") as archive:  # savez's headers vary with Python
        for name, array in arrays.items():
            np.save(content := io.BytesIO(), array)
            archive.writestr(ZipInfo(f"{name}.npy"), content.getvalue())


def write_state(folder):
    """What the Trainer saves beside an adapter. All but the tensors is kept in `state.json`."""
    drawn, kept = drawing(1), read(folder / "state.json")
    moments = [torch.from_numpy(drawn(*one)) for one in [*ADAPTER_SHAPES.values()] * LAYERS]
    state = [{"step": torch.tensor(2.0), "exp_avg": one, "exp_avg_sq": one**2} for one in moments]
    optimizer = {"state": dict(enumerate(state)), "param_groups": kept["param_groups"]}
    torch.save(optimizer, folder / "optimizer.pt")
    torch.save(kept["scheduler"], folder / "scheduler.pt")
    generators = {"python": Random(0).getstate(), "numpy": np.random.RandomState(0).get_state()}
    torch.save(generators | {"cpu": torch.Generator().get_state()}, folder / "rng_state.pth")
    (folder / "state.json").unlink()
