"""Which tests run without `--all`."""

from collections import defaultdict
from hashlib import sha256
from math import ceil

SHARE = 1 / 4


def quick(items):
    """None marked `slow`, and a fixed sample of the cases of those marked `sampled`."""
    cases = defaultdict(list)
    for item in items:
        if not item.get_closest_marker("slow"):
            cases[item.path, item.originalname].append(item)
    kept = set()
    for own in cases.values():
        if own[0].get_closest_marker("sampled"):
            # By a hash, so that tests over the same models each meet other ones.
            own.sort(key=lambda item: sha256(item.name.encode()).digest())
            del own[ceil(SHARE * len(own)) :]
        kept.update(own)
    return [item for item in items if item in kept]
