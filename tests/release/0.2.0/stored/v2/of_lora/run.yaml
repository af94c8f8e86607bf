format_version: 1
source_lang: en
target_lang: fr
cache: keep
positions: group
device: cpu
dtype: float32
prompt:
  prefix: 'Translate from English to French.

    English:'
  separator: '

    French:'
prompt_edition: 1
tier: packed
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
  model: 35e261d8efa4
  model.dtype: float32
  model.weights: exact
  model.ignore_checkpoint: false
  source_lang: en
  target_lang: fr
  cache: keep
  positions: group
  prompt.template: null
  prompt.system: null
  prompt.chat: null
  prompt.add_bos: null
  prompt.answer: null
  prompt.examples: null
  prompt.stop: null
  prompt.chat_args: null
  prompt.part_args: null
  policy._target_: simulmask.policies.WaitK
  policy.k: 3
  policy.stride: 1
  policy.catch_up: 0.0
  position_offset: null
  search._target_: simulmask.decoding.search.Greedy
  logits.guidance_scale: 1.0
  logits.bias: &id001 []
  logits.glossary: null
  logits.glossary_logit: 5.0
  logits.repetition_penalty: 1.0
  logits.no_repeat_ngram_size: 0
  logits.bad_words: &id002 []
  logits.no_newline_after_colon: false
  logits.min_length: 0
  logits.min_new_tokens: 0
  logits.forced_bos: null
  logits.forced_tokens: &id003 []
  logits.forced_eos: false
  logits.suppress_tokens: &id004 []
  logits.begin_suppress_tokens: &id005 []
  logits.processors: &id006 []
  logits.temperature: 1.0
  logits.top_k: 0
  logits.top_p: 1.0
  logits.min_tokens_to_keep: 1
  logits.order: &id007 []
  stop_tokens: &id008 []
  max_chunk_tokens: 32
  max_target_tokens: 12
digests:
  the tokenizer: d45cad4735ab
  the adapter's base: 295f14a412e2
source_rate: null
resegment: null
config:
  model:
    name: v2/lora
    dtype: float32
    weights: auto
    device_map: null
    trust_remote_code: false
    ignore_checkpoint: false
    override: []
    preset:
      name: google-t5/t5-small
      source_lang: en
      target_lang: fr
      prompt:
        template: null
        system: null
        chat: null
        add_bos: null
        answer: null
        examples: null
        stop: null
        chat_args: {}
        part_args: {}
      cache: null
      positions: null
  source_lang: null
  target_lang: null
  prompt:
    template: null
    system: null
    chat: null
    add_bos: null
    answer: null
    examples: null
    stop: null
    chat_args: {}
    part_args: {}
  fields: {}
  policy:
    _target_: simulmask.policies.WaitK
    k: 3
    stride: 1
    catch_up: 0.0
  positions: null
  position_offset: null
  device: cpu
  segment: null
  speech:
    model: openai/whisper-base
    step: 1.0
    pause: 0.8
    window: 10.0
    commit: agreement
    margin: 0.5
    prompt: null
    prompt_file: null
  recogniser: null
  search:
    _target_: simulmask.decoding.search.Greedy
  tail: null
  logits:
    guidance_scale: 1.0
    bias: *id001
    glossary: null
    glossary_logit: 5.0
    repetition_penalty: 1.0
    no_repeat_ngram_size: 0
    bad_words: *id002
    no_newline_after_colon: false
    min_length: 0
    min_new_tokens: 0
    forced_bos: null
    forced_tokens: *id003
    forced_eos: false
    suppress_tokens: *id004
    begin_suppress_tokens: *id005
    processors: *id006
    temperature: 1.0
    top_k: 0
    top_p: 1.0
    min_tokens_to_keep: 1
    order: *id007
  stop_tokens: *id008
  cache: auto
  batch_size: 64
  max_chunk_tokens: 32
  max_target_tokens: 12
  max_cache_tokens: null
  cuda_graphs: false
  run: null
  metrics: []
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
    start: 0
    timestamps: null
    docids: null
    segments: null
    audio: null
  resegment: null
  source_rate: null
  comet:
    model: null
    command: comet-score
    gpus: 0
  output_dir: v2/of_lora
  overwrite: false
  wandb:
    mode: disabled
    project: simulmask
    entity: null
    group: null
training:
  model.name: base
  model.dtype: float32
  model.weights: auto
  model.trust_remote_code: false
  model.ignore_checkpoint: false
  source_lang: null
  target_lang: fr
  prompt.template: null
  prompt.system: null
  prompt.chat: null
  prompt.add_bos: null
  prompt.answer: null
  prompt.examples: null
  prompt.stop: null
  positions: null
  position_offset: null
  method._target_: simulmask.training.methods.SimulMask
  schedule._target_: simulmask.training.schedules.WaitKSchedule
  schedule.k: 3
  batch_size: 2
  train.learning_rate: 0.0002
  train.lr_schedule: linear
  train.warmup: 0.03
  train.weight_decay: 0.0
  train.max_grad_norm: 1.0
  train.epochs: 1.0
  train.max_steps: 2
  train.group_by_length: true
  train.max_length: 512
  train.seed: 0
  train.keep_best: null
  train.patience: null
  train.context: null
  lora.rank: 2
  lora.alpha: null
  lora.dropout: 0.0
  lora.modules:
  - q_proj
  lora.load_in_4bit: false
  data: 6 lines (3a8da69ba767)
  the model: dd0a3a06a12a
  the tokenizer: d45cad4735ab
