preset:
  name: HuggingFaceTB/SmolLM3-3B
  source_lang: en
  target_lang: fr
