"""A policy with weights, trained together with the translator: python joint_policy.py [MODEL]"""

import sys

from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits
from transformers import AutoConfig

from simulmask import Decision, Loss, Translator, fine_tune, sample_sentences


class Gate(Decision):
    def __init__(self, width, **settings):
        super().__init__(layer=-1, **settings)
        self.linear = nn.Linear(width, 1)

    def forward(self, drafts):
        return self.linear(drafts.hidden)[:, 0] + drafts.entropy


class Joint(Loss):
    needs_full_source = True

    def __call__(self, batch):  # the risk is that the whole source changes the model's mind
        changes = batch.logits.argmax(-1) != batch.full_source_logits.argmax(-1)
        risk = batch.policy(batch.drafts)
        for_policy = binary_cross_entropy_with_logits(risk, changes.float(), reduction="none")
        return super().__call__(batch) + for_policy


if __name__ == "__main__":
    model = sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-135M-Instruct"
    width = AutoConfig.from_pretrained(model).hidden_size
    english, french = sample_sentences("en"), sample_sentences("fr")
    how = {"target_lang": "fr", "batch_size": 4, "max_steps": 4, "output_dir": "joint"}
    tuned = fine_tune(model, english, french, loss=Joint(), policy=Gate(width), **how)
    translator = Translator.from_pretrained(tuned, policy=Gate(width), max_target_tokens=20)
    print("delays:", translator.translate(english[:1])[0].delays)
