preset:
  name: ibm-granite/granite-4.0-350m
  target_lang: fr
