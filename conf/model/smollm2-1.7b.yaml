preset:
  name: HuggingFaceTB/SmolLM2-1.7B-Instruct
  source_lang: en
  target_lang: fr
