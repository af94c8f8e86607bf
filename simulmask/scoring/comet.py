"""COMET, through its own command: the package needs an older transformers than this one."""

import json
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path
from shutil import which
from tempfile import TemporaryDirectory

from simulmask.corpora.corpus import Corpus
from simulmask.declaring import Config, setting
from simulmask.errors import InputError
from simulmask.files import read_text
from simulmask.scoring.instances import Instance
from simulmask.text.units import clean


class Comet(Config, prefix="comet."):
    model: str | None = setting(None, "such as Unbabel/wmt22-comet-da, or a .ckpt file")
    command: str = setting("comet-score", "in an environment of its own")
    gpus: int = setting(0, least=0)
    source: str | None = setting(None, "a file with each sentence's source, in place of the log's")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model and not which(next(iter(shlex.split(self.command)), "")):
            raise InputError(
                f"COMET needs {self.command!r}: docs/evaluation.md says how to install it"
            )

    def sources(self, instances: Sequence[Instance], *, is_speech: bool) -> list[str]:
        """That of a recording is what was heard in it."""
        if self.source:
            return Corpus("the run", ["scored"] * len(instances)).aligned_lines(self.source)
        texts = [line.transcript if is_speech else line.source for line in instances]
        if None in texts or not any(texts):
            raise InputError(
                "COMET needs each sentence's source as text, which the log lacks: give it as "
                "comet.source=FILE; the other scores are saved"
            )
        return list(map(str, texts))

    def sentence_scores(self, instances: Sequence[Instance], sources: list[str]) -> list[float]:
        columns = {
            "sources": sources,
            "translations": [line.prediction for line in instances],
            "references": [next(iter(line.references), "") for line in instances],
        }
        with TemporaryDirectory() as folder:
            output = Path(folder, "scores.json")
            command = [*shlex.split(self.command), f"--model={self.model}", f"--gpus={self.gpus}"]
            for name, lines in columns.items():
                if name != "references" or any(lines):
                    path = Path(folder, name)
                    path.write_text("".join(f"{clean(line)}\n" for line in lines), encoding="utf-8")
                    command += [f"--{name}", str(path)]
            command += ["--quiet", "--only_system", f"--to_json={output}"]
            done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
            if done.returncode or not output.exists():
                cause = (done.stderr.strip().splitlines() or ["it wrote no scores"])[-1]
                raise InputError(f"COMET failed, and the other scores are saved: {cause}")
            (rows,) = json.loads(read_text(output)).values()
        return [float(row["COMET"]) for row in rows]
