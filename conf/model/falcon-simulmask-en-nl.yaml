defaults:
  - falcon-simulmask-en-fr
  - _self_

preset:
  name: raffelm/falcon-simulmask-en-nl
  target_lang: nl
