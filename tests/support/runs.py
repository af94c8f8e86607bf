"""Running the command in processes of its own, and reading what it leaves."""

import json
import subprocess
import sys
from pathlib import Path

from simulmask.scoring.instances import read_instances

PATIENCE = 300  # seconds; only a hang takes this long
COMMAND = [sys.executable, "-m", "simulmask"]
TWO_RANKS = [
    *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"),
    *("--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m", "simulmask"),
]


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return done


def outcome(folder):
    """All of a run but its timing and warnings."""
    scores = json.loads(Path(folder, "scores.json").read_text())
    timed = ("words_per_second", "ms_per_word_p50", "ms_per_word_p95", "streams", "warnings")
    log = Path(folder, "instances.log")
    indices = [json.loads(line)["index"] for line in log.read_text().splitlines()]
    assert indices == list(range(scores["documents"] or scores["sentences"]))
    return read_instances(log), {key: value for key, value in scores.items() if key not in timed}
