preset:
  name: HuggingFaceTB/SmolLM2-360M-Instruct
  target_lang: fr
