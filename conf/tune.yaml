defaults:
  - eval
  - _self_
