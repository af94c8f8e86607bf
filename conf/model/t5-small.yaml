preset:
  name: google-t5/t5-small
  source_lang: en
  target_lang: fr
