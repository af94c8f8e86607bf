preset:
  name: HuggingFaceTB/SmolLM2-360M-Instruct
  source_lang: en
  target_lang: fr
