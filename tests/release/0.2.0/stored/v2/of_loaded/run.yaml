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
prompt_edition: 2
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
  model: 9365610aeb34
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
  position_offset: null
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
  policy._target_: simulmask.policies.WaitK
  policy.k: 2
  policy.stride: 1
  policy.catch_up: 0.0
  search._target_: simulmask.decoding.search.Greedy
  stop_tokens: &id008 []
  max_chunk_tokens: 32
  max_target_tokens: 12
digests:
  the tokenizer: dde9227c0e0e
  the prompt: 4c602c58ee5d
source_rate: null
resegment: null
config:
  model:
    name: base
    weights: auto
    ignore_checkpoint: false
    dtype: float32
  device: cpu
  source_lang: en
  target_lang: fr
  prompt: {}
  fields: {}
  cache: keep
  positions: group
  position_offset: null
  segment:
    _target_: simulmask.text.segmenter.Lines
    context: 0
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
  policy:
    _target_: simulmask.policies.WaitK
    k: 2
    stride: 1
    catch_up: 0.0
  search:
    _target_: simulmask.decoding.search.Greedy
  stop_tokens: *id008
  max_chunk_tokens: 32
  max_target_tokens: 12
  tail: null
  source_rate: null
  resegment: null
