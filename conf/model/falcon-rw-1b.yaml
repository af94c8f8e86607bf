preset:
  name: tiiuae/falcon-rw-1b
  target_lang: fr
