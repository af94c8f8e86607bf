# The SimulMask paper's checkpoint. NOT RUN by this project, other than with a tiny stand-in.
defaults:
  - override /policy@_global_.policy: preset/wait_5

preset:
  name: raffelm/falcon-simulmask-en-fr
  source_lang: en
  target_lang: fr
  cache: keep
  positions: alibi
  prompt:
    chat: false
    template: "Translate the following sentence from {source_lang} to {target_lang}: {source}\nAssistant:"
