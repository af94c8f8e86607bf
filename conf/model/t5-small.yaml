preset:
  name: google-t5/t5-small
  target_lang: fr
