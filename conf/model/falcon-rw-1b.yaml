preset:
  name: tiiuae/falcon-rw-1b
  source_lang: en
  target_lang: fr
