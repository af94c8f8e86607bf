"""What the logits should be, from stock transformers and none of simulmask's attention code."""

from itertools import takewhile

import torch
from transformers import DynamicCache, EncoderDecoderCache

from tests.support.models import WINDOW


def word_ids(translator, source):
    return [translator.setup.vocabulary.encode(f" {word}") for word in source.split()]


def flat(words):
    return [token for word in words for token in word]


def masked_pass_mask(prefix, word_lengths, separator, words_seen):
    """Order: prefix, source, separator, target. Target token i is predicted from words_seen[i]."""
    source_side = prefix + sum(word_lengths)
    seen = [words_seen[0]] * (separator - 1) + list(words_seen)
    mask = torch.ones(source_side + len(seen), source_side + len(seen)).tril().bool()
    for row, words in enumerate(seen, start=source_side):
        mask[row, prefix + sum(word_lengths[:words]) : source_side] = False
    return mask


def gap_free_distances(mask):
    return mask.sum(1, keepdim=True) - mask.cumsum(1)


def stock_masks(config, mask):
    def additive(allowed):
        return torch.where(allowed, 0.0, torch.finfo(torch.float32).min)[None, None]

    if getattr(config, "sliding_window", None) != WINDOW:
        return additive(mask)
    windowed = additive(mask & (gap_free_distances(mask) < WINDOW))
    if config.model_type == "mistral":
        return windowed
    return {"full_attention": additive(mask), "sliding_attention": windowed}


@torch.no_grad()
def masked_pass(model, prompt, words, target, words_seen, offset):
    """One row of logits per target token, with `group` positions."""
    source_side = [*prompt.prefix, *flat(words)]
    target_side = [*prompt.separator, *target[:-1]]
    mask = masked_pass_mask(
        len(prompt.prefix), list(map(len, words)), len(prompt.separator), words_seen
    )
    positions = [*range(len(source_side)), *range(offset, offset + len(target_side))]
    return model(
        input_ids=torch.tensor([source_side + target_side]),
        position_ids=torch.tensor([positions]),
        attention_mask=stock_masks(model.config, mask),
    ).logits[0, -len(target) :]


def stock_inputs(model, prompt, words, written=()):
    source = [*prompt.prefix, *flat(words), *prompt.source_end]
    target = [*prompt.separator, *written]
    if model.config.is_encoder_decoder:
        inputs = {"input_ids": source, "decoder_input_ids": target}
    else:
        inputs = {"input_ids": source + target}
    inputs["attention_mask"] = [1] * len(inputs["input_ids"])
    return {name: torch.tensor([ids]) for name, ids in inputs.items()}


@torch.no_grad()
def fresh_pass(model, prompt, words, written):
    return model(**stock_inputs(model, prompt, words, written), use_cache=False).logits[0, -1]


@torch.no_grad()
def step_by_step(model, prompt, words, target, words_seen):
    """An encoder-decoder loop that keeps the decoder's own cache while the source grows."""
    own = DynamicCache()
    inputs = [list(prompt.separator), *([token] for token in target[:-1])]
    rows = []
    for ids, seen in zip(inputs, words_seen, strict=True):
        source = [*prompt.prefix, *flat(words[:seen]), *prompt.source_end]
        output = model(
            input_ids=torch.tensor([source]),
            decoder_input_ids=torch.tensor([ids]),
            past_key_values=EncoderDecoderCache(own, DynamicCache()),
            use_cache=True,
        )
        rows.append(output.logits[0, -1])
    return torch.stack(rows)


@torch.no_grad()
def spliced_cache(model, prompt, words, target, words_seen, start=100):
    """Gap-free distances, a token at a time.

    The target side keeps its keys, at positions from `start`. The source read so far is encoded
    afresh so that it ends just before that, and the two caches are joined.
    """

    def feed(ids, first, cache):
        positions = {"position_ids": torch.arange(first, first + len(ids))[None]}
        return model(
            input_ids=torch.tensor([ids]),
            attention_mask=torch.ones(1, cache.get_seq_length() + len(ids), dtype=torch.long),
            past_key_values=cache,
            use_cache=True,
            **positions if model.config.model_type != "bloom" else {},
        ).logits[0, -1]

    seen = [words_seen[0]] * (len(prompt.separator) - 1) + list(words_seen)
    kept, rows = [], []
    for place, (token, count) in enumerate(zip([*prompt.separator, *target], seen, strict=False)):
        source, cache = [*prompt.prefix, *flat(words[:count])], DynamicCache()
        feed(source, start - len(source), cache)
        for layer, (keys, values) in enumerate(kept):
            cache.update(keys, values, layer)
        rows.append(feed([token], start + place, cache))
        kept = [
            (one.keys[:, :, len(source) :], one.values[:, :, len(source) :]) for one in cache.layers
        ]
    return torch.stack(rows[-len(target) :])


def generate(model, translator, source, processors=(), **options):
    """Stock generate() on the engine's prompt ids, with processors that see target ids only.

    -> the target ids of each sequence, and the whole output
    """
    inputs = stock_inputs(model, translator.setup.layout.prompt, word_ids(translator, source))
    start = inputs.get("decoder_input_ids", inputs["input_ids"]).shape[1]
    ends = sorted(translator.rules().criteria.vocabulary.end_ids)
    output = model.generate(
        **inputs,
        max_new_tokens=translator.rules().max_target_tokens,
        eos_token_id=ends,
        logits_processor=[lambda ids, s, one=one: one(ids[:, start:], s) for one in processors],
        return_dict_in_generate=True,
        output_scores=True,
        **options,
    )
    rows = output.sequences[:, start:].tolist()
    return [list(takewhile(lambda token: token not in ends, row)) for row in rows], output
