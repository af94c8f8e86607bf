preset:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
  source_lang: en
  target_lang: fr
