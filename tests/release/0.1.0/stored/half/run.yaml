format_version: 1
source_lang: en
target_lang: fr
cache: recompute
positions: arrival
device: cpu
dtype: float32
prompt:
  prefix: 'Translate from English to French.

    English:'
  separator: '

    French:'
source_type: text
corpus: test.en
sentences: 6
versions:
  simulmask: 0.1.0
  python: 3.11.7
  torch: 2.13.0+cpu
  transformers: 5.27.1
  sacrebleu: 2.6.0
settings:
  segment._target_: Lines
  segment.context: 0
  data: 6 lines (3a8da69ba767)
  model: dd0a3a06a12a
  model.dtype: float32
  model.weights: exact
  model.ignore_checkpoint: false
  source_lang: en
  target_lang: fr
  cache: recompute
  positions: arrival
  prompt.template: null
  prompt.system: null
  prompt.chat: null
  prompt.add_bos: null
  policy._target_: released_policy.Lagging
  policy.words: 2
  position_offset: null
  search._target_: simulmask.decoding.search.Greedy
  logits.guidance_scale: 1.0
  logits.bias: []
  logits.glossary: null
  logits.glossary_logit: 5.0
  logits.repetition_penalty: 1.0
  logits.no_repeat_ngram_size: 0
  logits.bad_words: []
  logits.no_newline_after_colon: false
  logits.min_length: 0
  logits.min_new_tokens: 0
  logits.forced_bos: null
  logits.forced_tokens: []
  logits.forced_eos: false
  logits.suppress_tokens: []
  logits.begin_suppress_tokens: []
  logits.processors: []
  logits.temperature: 1.0
  logits.top_k: 0
  logits.top_p: 1.0
  logits.min_tokens_to_keep: 1
  logits.order: []
  stop_tokens: []
  max_chunk_tokens: 32
  max_target_tokens: 12
source_rate: null
config:
  model:
    name: base
    dtype: float32
    weights: auto
    trust_remote_code: false
    ignore_checkpoint: false
    preset:
      name: google-t5/t5-small
      source_lang: en
      target_lang: fr
      prompt:
        template: null
        system: null
        chat: null
        add_bos: null
  source_lang: null
  target_lang: fr
  prompt:
    template: null
    system: null
    chat: null
    add_bos: null
  policy:
    _target_: released_policy.Lagging
    words: 2
  positions: null
  position_offset: null
  device: cpu
  segment: null
  speech:
    model: openai/whisper-base
    step: 1.0
    pause: 0.8
    window: 10.0
  search:
    _target_: simulmask.decoding.search.Greedy
  logits:
    guidance_scale: 1.0
    bias: []
    glossary: null
    glossary_logit: 5.0
    repetition_penalty: 1.0
    no_repeat_ngram_size: 0
    bad_words: []
    no_newline_after_colon: false
    min_length: 0
    min_new_tokens: 0
    forced_bos: null
    forced_tokens: []
    forced_eos: false
    suppress_tokens: []
    begin_suppress_tokens: []
    processors: []
    temperature: 1.0
    top_k: 0
    top_p: 1.0
    min_tokens_to_keep: 1
    order: []
  stop_tokens: []
  cache: auto
  batch_size: 64
  max_chunk_tokens: 32
  max_target_tokens: 12
  cuda_graphs: false
  data:
    source: test.en
    reference: test.fr
    format: auto
    source_column: null
    reference_column: null
    dataset: null
    subset: null
    split: null
    test_set: null
    limit: null
    timestamps: null
    docids: null
    audio: null
  source_rate: null
  comet:
    model: null
    command: comet-score
    gpus: 0
  output_dir: half
  overwrite: false
  wandb:
    mode: disabled
    project: simulmask
    entity: null
    group: null
