"""Word alignments in the Pharaoh format: `0-0 2-1`, source index first, counted from 0."""

import re

from simulmask.errors import InputError

Link = tuple[int, int]  # source word, target word
_LINK = re.compile(r"(\d+)[-p?](\d+)")  # `p` and `?` mark a possible link


def parse_links(line: str, source_length: int, target_length: int) -> list[Link]:
    links = []
    for item in line.split():
        if not (match := _LINK.fullmatch(item)):
            raise InputError(f"{item!r} is not a link such as 0-1")
        source, target = int(match[1]), int(match[2])
        if source >= source_length or target >= target_length:
            raise InputError(
                f"link {item} lies outside {source_length} source and {target_length} target "
                "words: align the text as given, source first, counting from 0"
            )
        links.append((source, target))
    return links
