preset:
  name: HuggingFaceTB/SmolLM3-3B
  target_lang: fr
