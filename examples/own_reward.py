"""A reward of quality, less a cost for each word that comes after the source has ended.

python own_reward.py [MODEL]
simulmask train reward=custom reward._target_=own_reward.no_long_tail +reward.cost=2 ...
"""

import sys

from sacrebleu import sentence_chrf

from simulmask import WaitK, fine_tune, sample_sentences


def no_long_tail(output, cost=1.0):
    late = sum(delay == output.source_length for delay in output.delays)
    return sentence_chrf(output.prediction, output.references).score - cost * late


if __name__ == "__main__":
    checkpoint = fine_tune(
        sys.argv[1] if sys.argv[1:] else "google-t5/t5-small",
        sample_sentences("en"),
        sample_sentences("fr"),
        target_lang="fr",
        reward=no_long_tail,
        policy=WaitK(3),
        rollouts=4,
        batch_size=1,
        max_steps=2,
        learning_rate=1e-5,
        log_every=1,
        output_dir="rewarded",
    )
    print([round(entry["reward"], 1) for entry in checkpoint.history if "reward" in entry])
