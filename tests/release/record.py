"""Records what the simulmask on the path offers and stores: python -m tests.release.record FOLDER

Run it on a release, once. What it has written for an earlier release is never made again.
"""

import json
import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, PreTrainedTokenizerFast

import simulmask
from tests.release import stored
from tests.release.interface import command, members, settings

COMMANDS = ("eval", "translate", "serve", "score", "report", "train", "verify")
GROUPS = {
    "eval": ("model", "policy", "search", "segment", "launcher"),
    "train": ("method", "schedule", "parallel", "experiment"),
}
FOR_SUBCLASSES = [
    *("decoding.search.Search", "decoding.search.OnePath", "decoding.search.Forced"),
    *("decoding.branch.Choice", "decoding.round.Shape", "models.family.Cache"),
    *("text.segmenter.Segmenter", "text.segmenter.Cutter", "text.segmenter.End"),
    *("training.methods.Method", "training.schedules.Schedule", "training.pairs.Pair"),
]
# Model-written.
PAIRS = [
    ("The cat sleeps on the bed.", "le chat dort sur le lit"),
    ("We eat bread.", "nous mangeons du pain"),
    ("The house is very small.", "la maison est petite"),
    ("She reads a book in the garden.", "elle lit un livre dans le jardin"),
    ("It rains.", "il pleut"),
    ("The dog is in the house.", "le chien est dans la maison"),
]
POLICY = """from simulmask import Action, Policy


class Lagging(Policy):
    def __init__(self, words):
        self.words = words

    def decide(self, progress):
        return Action.READ if progress.lag < self.words else Action.WRITE
"""


def record_interface(folder):
    conf = Path(simulmask.__file__).parents[1] / "conf"
    found = {name: settings(name) for name in COMMANDS}
    for name, groups in GROUPS.items():
        for path in sorted(path for group in groups for path in (conf / group).iterdir()):
            choice = f"{path.parent.name}={path.stem}"
            own = settings(name, choice).items()
            found[f"{name} {choice}"] = {
                key: value for key, value in own if (key, value) not in found[name].items()
            }
    targets = {
        value for one in found.values() for key, value in one.items() if key.endswith("._target_")
    }
    names = [f"simulmask.{name}" for name in (*simulmask.__all__, *FOR_SUBCLASSES)]
    save(folder / "settings.json", found)
    save(folder / "names.json", {one: members(one) for one in (*names, *sorted(targets - {"???"}))})


def make_base():
    words = sorted({f"Ġ{word}" for _, target in PAIRS for word in target.split()})
    pieces = ["</s>", *sorted(pre_tokenizers.ByteLevel.alphabet()), *words]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    backend = Tokenizer(models.BPE(vocabulary, [], ignore_merges=True))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>").save_pretrained("base")
    Tokenizer.from_file("base/tokenizer.json").save("base/tokenizer.json", pretty=False)
    sizes = {"hidden_size": stored.WIDTH, "intermediate_size": stored.WIDTH}
    sizes |= {"num_hidden_layers": stored.LAYERS, "num_attention_heads": 4}
    LlamaConfig(vocab_size=len(pieces), eos_token_id=0, **sizes).save_pretrained("base")
    stored.write_weights(Path("base"))


def record_runs():
    outputs = {}
    for name, more in stored.RUNS.items():
        command("eval", *stored.BASE, *stored.DATA, *stored.DECODING, *more, f"output_dir={name}")
        outputs[name] = stored.outputs(name)
    # As two processes leave it when they are killed.
    lines = Path("half/instances.log").read_text().splitlines(keepends=True)
    Path("half/instances.log").write_text(lines[2] + lines[0])
    Path("half/instances.1.log").write_text(lines[3] + lines[1][:40])
    for name in ("scores.json", "scores.tsv", "sentences.tsv"):
        Path("half", name).unlink()
    return outputs


def record_checkpoints():
    outputs = {}
    for name, more in stored.CHECKPOINTS.items():
        command("train", *stored.TRAINING, *more, f"output_dir={name}")
        stored.write_weights(Path(name))
        command("eval", f"model.name={name}", *stored.DATA, *stored.DECODING, "output_dir=run")
        outputs[name] = stored.outputs("run")
        shutil.rmtree("run")
        Path(name, "tokenizer.json").unlink()  # the base's serves
    adapter = Path("lora/adapter_config.json")
    adapter.write_text(adapter.read_text().replace(str(Path("base").resolve()), "base"))
    return outputs


def save(path, content):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main(folder):
    folder.mkdir()
    record_interface(folder)
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for code, lines in zip(("en", "fr"), zip(*PAIRS, strict=True), strict=True):
            Path(f"test.{code}").write_text("\n".join(lines) + "\n")
        Path("released_policy.py").write_text(POLICY)
        make_base()
        save(folder / "outputs.json", record_runs() | record_checkpoints())
        left_out = shutil.ignore_patterns("*.safetensors", "*.bin", "*.md", ".*", "__pycache__")
        shutil.copytree(".", folder / "stored", ignore=left_out)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
