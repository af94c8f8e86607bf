preset:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
  target_lang: fr
