defaults:
  - beam
  - _self_

look_ahead: 2
