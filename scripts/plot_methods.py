"""Plot BLEU and tokens computed against LAAL, a curve per folder of runs.

.venv/bin/python scripts/plot_methods.py out.png "SimulMask=runs/simulmask" "Prefix=runs/prefix"
"""

import argparse
import json
from itertools import cycle
from pathlib import Path

from matplotlib.figure import Figure

STYLES = [("#0072b2", "o"), ("#e69f00", "s"), ("#009e73", "^"), ("#cc79a7", "D"), ("#666666", "v")]
PANELS = {"BLEU": "BLEU", "computed_tokens_per_sentence": "tokens computed per sentence"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("picture")
    parser.add_argument("curves", nargs="+", metavar="LABEL=FOLDER")
    args = parser.parse_args()

    figure = Figure(figsize=(10, 4.4), layout="constrained")
    panels = dict(zip(PANELS, figure.subplots(1, len(PANELS)), strict=True))
    for curve, (colour, marker) in zip(args.curves, cycle(STYLES)):
        label, _, folder = curve.partition("=")
        runs = [json.loads(path.read_text()) for path in Path(folder).glob("*/scores.json")]
        if not runs:
            parser.error(f"no runs in {folder!r}")
        runs.sort(key=lambda run: run["LAAL"])
        for key, axes in panels.items():
            points = [run["LAAL"] for run in runs], [run[key] for run in runs]
            axes.plot(*points, color=colour, marker=marker, label=label)
    for key, axes in panels.items():
        axes.set(xlabel="LAAL (source words)", ylabel=PANELS[key])
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    axes.set_ylim(bottom=0)
    figure.legend(handles=axes.lines, loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(args.picture, dpi=110)


if __name__ == "__main__":
    main()
