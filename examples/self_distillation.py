"""A loss that draws each prediction towards the model's own with the whole source read.

python self_distillation.py [MODEL]
simulmask train loss=custom loss._target_=self_distillation.SelfDistillation +loss.weight=1 ...
"""

import sys
from dataclasses import dataclass

from torch.nn.functional import kl_div

from simulmask import Loss, fine_tune, sample_sentences


@dataclass
class SelfDistillation(Loss):
    weight: float = 0.5
    needs_full_source = True

    def __call__(self, batch):
        student, teacher = batch.logits.log_softmax(-1), batch.full_source_logits.log_softmax(-1)
        divergence = kl_div(student, teacher, reduction="none", log_target=True).sum(-1)
        is_early = batch.words_read < batch.source_length
        return super().__call__(batch) + self.weight * is_early * divergence


if __name__ == "__main__":
    checkpoint = fine_tune(
        sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-135M-Instruct",
        sample_sentences("en"),
        sample_sentences("fr"),
        target_lang="fr",
        loss=SelfDistillation(),
        batch_size=4,
        max_steps=4,
        log_every=1,
        output_dir="distilled",
    )
    print([round(entry["loss"], 2) for entry in checkpoint.history if "loss" in entry])
