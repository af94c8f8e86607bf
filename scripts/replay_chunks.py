"""Share of lines that the chunker rebuilds exactly as the tokenizer decodes them.

.venv/bin/python scripts/replay_chunks.py test.fr test.zh    # the suffix names the language
"""

import sys
from pathlib import Path

from transformers import AutoTokenizer

from simulmask import StopTokenCriteria
from simulmask.files import read_text, split_lines
from simulmask.text.chunker import split_chunks
from simulmask.text.languages import Language

TOKENIZERS = (
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "FacebookAI/xlm-roberta-base",
)


def main() -> None:
    damaged = 0
    for name in TOKENIZERS:
        tokenizer = AutoTokenizer.from_pretrained(name)
        for path in map(Path, sys.argv[1:]):
            criteria = StopTokenCriteria(
                32, tokenizer, unit=Language.from_code(path.suffix[1:]).unit
            )
            lines = split_lines(read_text(path))
            rebuilt = sum(
                "".join(piece.text for piece in split_chunks(ids, criteria))
                == tokenizer.decode(ids, skip_special_tokens=True).strip()
                for ids in tokenizer(lines, add_special_tokens=False).input_ids
            )
            damaged += len(lines) - rebuilt
            print(f"{name:<38}{path.name:<10}{rebuilt} of {len(lines)}")
    sys.exit(damaged > 0)


if __name__ == "__main__":
    main()
