defaults:
  - falcon-simulmask-en-fr
  - _self_

preset:
  name: raffelm/falcon-simulmask-en-it
  target_lang: it
