"""A prompt with example pairs, and a field that each sentence fills in.

python few_shot.py [MODEL]
simulmask eval model=smollm2-360m prompt.examples=pairs.tsv
"""

import sys

from simulmask import Translator, Wording, evaluate, sample_sentences

model = sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-360M-Instruct"
english, french = sample_sentences("en"), sample_sentences("fr")
translator = Translator.from_pretrained(model, target_lang="fr", max_target_tokens=30)

for shots in (0, 4):
    prompt = Wording(
        "{source_lang}: {source}\n{target_lang}:",
        system="Translations into {target_lang}, in a {tone} tone.",
        examples=list(zip(english, french, strict=True))[:shots],
        chat=False,
        stop=["\n"],
    )
    tones = {"tone": ["formal", "casual"] * 2}
    run = evaluate(translator, english[-4:], french[-4:], prompt=prompt, columns=tones)
    print(f"{shots} examples: chrF {run.scores['chrF']:.1f}, {run.sentences[0].prediction!r}")
