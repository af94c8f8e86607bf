preset:
  name: ibm-granite/granite-4.0-350m
  source_lang: en
  target_lang: fr
