"""A schedule on which the target waits for the end of each of the source's clauses.

python own_schedule.py [MODEL]
simulmask train schedule=custom schedule._target_=own_schedule.ByClause +schedule.lag=2 ...
"""

import sys
from dataclasses import dataclass

from simulmask import Schedule, fine_tune, sample_sentences


@dataclass
class ByClause(Schedule):
    lag: int = 1

    def reads(self, pair, random):
        words, chunks = len(pair.words), len(pair.chunks)
        ends = [count for count, word in enumerate(pair.words, 1) if word.endswith((",", ";"))]
        needed = [written * words // chunks + self.lag for written in range(chunks)]
        # One more than there are words: the model is also told that the source is over.
        return [min((end for end in ends if end >= due), default=words + 1) for due in needed]


if __name__ == "__main__":
    fine_tune(
        sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-135M-Instruct",
        sample_sentences("en"),
        sample_sentences("fr"),
        target_lang="fr",
        schedule=ByClause(),
        batch_size=4,
        max_steps=2,
        output_dir="by_clause",
    )
