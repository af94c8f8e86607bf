"""A language pair small enough for a tiny model to learn.

A noun comes first in the target, so a colour has to wait for it. Every other word can be written.
"""

from itertools import product

COLOURS, NOUNS = {"red": "rouge", "blue": "bleu"}, {"cat": "chat", "dog": "chien", "car": "auto"}
PAIRS = [
    (f"we see {colour} {noun} now too", f"nous voyons {NOUNS[noun]} {COLOURS[colour]} ici aussi")
    for colour, noun in product(COLOURS, NOUNS)
]
SOURCES, TARGETS = map(list, zip(*PAIRS, strict=True))
QUICK = {"target_lang": "fr", "dtype": "float32", "batch_size": 6, "save_every": 999}
