# The SimulMask paper's checkpoint. NOT RUN by this project, other than with a tiny stand-in.
preset:
  name: raffelm/bloomz-simulmask-en-fr
  source_lang: en
  target_lang: fr
  cache: keep
  positions: alibi
  prompt:
    chat: false
    template: "Translate the following sentence from {source_lang} to {target_lang}: {source}#\nAssistant:"
    stop: ["<|endoftext|>"]
