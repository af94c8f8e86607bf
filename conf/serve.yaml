defaults:
  - serve_schema
  - decoding
  - quiet_hydra
  - _self_

batch_size: ${limits.streams}
host: 127.0.0.1
port: 8000  # 0: any free one
token: ${oc.env:SIMULMASK_TOKEN,null}  # required on any address but loopback
origins: []  # other sites whose pages may connect, such as https://example.org
