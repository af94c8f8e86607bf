preset:
  name: openai-community/gpt2
  target_lang: fr
