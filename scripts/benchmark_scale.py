"""Time and peak memory of `simulmask eval` on a corpus and on one ten times its size.

The model is tiny and random, so that what is measured is everything around it.

    .venv/bin/python scripts/benchmark_scale.py --source train.en --reference train.fr
"""

import argparse
import os
import subprocess
import sys
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from simulmask.corpora.corpus import SAMPLE_FOLDER, Corpus

# In a process of its own, since a child starts out with its parent's peak memory.
MAKE_MODEL = """
import sys, torch, transformers as t
lines = open(sys.argv[2], encoding="utf-8").readlines()
tokenizer = t.GPT2Tokenizer().train_new_from_iterator(lines, 1000, show_progress=False)
torch.manual_seed(0)
sizes = dict(hidden_size=32, intermediate_size=48, num_hidden_layers=2, num_attention_heads=4)
config = t.LlamaConfig(vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id, **sizes)
t.LlamaForCausalLM(config).save_pretrained(sys.argv[1])
tokenizer.save_pretrained(sys.argv[1])
"""


def measure(folder: Path, size: int) -> tuple[float, float]:
    """-> seconds, peak megabytes"""
    command = [
        *(sys.executable, "-m", "simulmask", "eval", f"model.name={folder / 'model'}"),
        *(f"data.{side}={folder / f'{size}.{side}'}" for side in ("source", "reference")),
        *(
            "target_lang=fr",
            "cache=keep",
            "max_target_tokens=16",
            f"output_dir={folder / str(size)}",
        ),
    ]
    started = perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("the evaluation failed")
    return perf_counter() - started, usage.ru_maxrss / (
        1 << (20 if sys.platform == "darwin" else 10)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--source", default=SAMPLE_FOLDER / "sample.en")
    parser.add_argument("--reference", default=SAMPLE_FOLDER / "sample.fr")
    parser.add_argument("--sentences", type=int, default=2000)
    args = parser.parse_args()
    corpus = Corpus.read(args.source, args.reference)
    sizes = args.sentences, 10 * args.sentences
    with TemporaryDirectory() as name:
        folder = Path(name)
        for size in sizes:
            for side, lines in [("source", corpus.sources), ("reference", corpus.references)]:
                text = "\n".join(islice(cycle(lines), size))
                (folder / f"{size}.{side}").write_text(text, encoding="utf-8")
        text_file = folder / f"{sizes[0]}.source"
        subprocess.run([sys.executable, "-c", MAKE_MODEL, folder / "model", text_file], check=True)
        small, large = (measure(folder, size) for size in sizes)
    print(f"{'sentences':>10}{'seconds':>10}{'peak MB':>10}")
    for size, (seconds, megabytes) in zip(sizes, (small, large), strict=True):
        print(f"{size:>10}{seconds:>10.1f}{megabytes:>10.0f}")
    print(f"{'ratio':>10}{large[0] / small[0]:>10.2f}{large[1] / small[1]:>10.2f}")


if __name__ == "__main__":
    main()
