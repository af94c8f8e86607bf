preset:
  name: openai-community/gpt2
  source_lang: en
  target_lang: fr
