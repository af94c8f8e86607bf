preset:
  name: google/flan-t5-base
  target_lang: fr
  prompt:
    # Stated here because the model knows more pairs than the three that its config lists.
    template: "translate {source_lang} to {target_lang}: {source}"
