"""A sentence pair's attention mask, as a picture."""

import warnings
from pathlib import Path

import torch
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from torch import Tensor

from simulmask.attention.positions import visible
from simulmask.attention.tape import Group
from simulmask.models.setup import Setup
from simulmask.runs.outputs import output_file
from simulmask.training.examples import Example

_COLOURS = ("#9aa5b1", "#0072b2", "#e69f00", "#009e73")  # by Group
_INCHES_PER_TOKEN = 0.16
_MAX_INCHES = 40
_MARK = "simulmask verify"


def is_mask_picture(path: Path) -> bool:
    return path.is_file() and _MARK.encode() in path.read_bytes()


def reading_order_mask(example: Example, *, source_sees_target: bool) -> tuple[list[int], Tensor]:
    """Places on the tape sorted as prefix, source, separator, target; and the mask in that order.

    A conversation stays in the order of its turns.
    """
    places = list(range(len(example.ids)))
    groups = torch.tensor([example.groups])
    mask = visible(groups, torch.tensor([places]), source_sees_target=source_sees_target)[0]
    order = places if source_sees_target else sorted(places, key=example.groups.__getitem__)
    return order, mask[order][:, order]


def draw_mask(example: Example, setup: Setup, path: Path, *, overwrite: bool = False) -> None:
    order, mask = reading_order_mask(example, source_sees_target=setup.layout.source_sees_target)
    groups = torch.tensor(example.groups)[order]
    tokenizer = setup.vocabulary.tokenizer
    labels = [repr(tokenizer.decode([example.ids[place]]))[1:-1] for place in order]

    side = min(_MAX_INCHES, 2 + _INCHES_PER_TOKEN * len(order))
    figure = Figure(figsize=(side, side), layout="constrained")
    axes = figure.subplots()
    colours = ListedColormap(["white", *_COLOURS])
    axes.pcolormesh(mask * (groups + 1), cmap=colours, vmin=0, vmax=4, edgecolors="#eeeeee", lw=0.3)
    ticks = torch.arange(len(order)) + 0.5
    axes.set_xticks(ticks, labels, rotation=90, fontsize=8, parse_math=False)
    axes.set_yticks(ticks, labels, fontsize=8, parse_math=False)
    axes.set(xlabel="is seen", ylabel="sees", aspect="equal")
    axes.invert_yaxis()
    axes.legend(handles=[Patch(color=_COLOURS[group], label=group.name.lower()) for group in Group])
    overwrite = overwrite or is_mask_picture(path)
    with warnings.catch_warnings(), output_file(path, overwrite=overwrite) as file:
        warnings.filterwarnings("ignore", "Glyph")  # a script that the font lacks shows as boxes
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=110, metadata={"Creator": _MARK})
