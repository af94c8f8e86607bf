"""Tiny speech models with random weights, saved as those on the hub are."""

import json
from string import ascii_lowercase

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from simulmask.media.audio import RATE

PIECES = ["<unk>", *(f"▁{letter}" for letter in "abcdefgh"), *"stuvw", "<blank>"]
BLANK = len(PIECES) - 1
ENCODER = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
ENCODER |= {"num_attention_heads": 2, "num_mel_bins": 16, "subsampling_conv_channels": 8}


def babble(seconds, seed=0):
    """Tones that change ten times a second, so that frames differ."""
    random, count = np.random.default_rng(seed), round(seconds * RATE)
    pitch = random.uniform(100, 4000, count // 1600 + 1).repeat(1600)[:count]
    sound = np.sin(2 * np.pi * pitch.cumsum() / RATE) + random.normal(0, 0.05, count)
    return (0.3 * sound).astype(np.float32)


def by_loudness(_, frame):
    """In the voice detector's place, which takes no babble for speech."""
    return float(np.abs(frame).max() > 0.1)


def parakeet(kind="TDT"):
    torch.manual_seed(0)
    settings = {"pad_token_id": BLANK}
    if kind != "CTC":
        settings = {"blank_token_id": BLANK, "pad_token_id": 0, "decoder_hidden_size": 16}
    config = getattr(transformers, f"Parakeet{kind}Config")
    config = config(encoder_config=dict(ENCODER), vocab_size=len(PIECES), **settings)
    model = _randomised(getattr(transformers, f"ParakeetFor{kind}")(config))
    if kind == "TDT":
        model.generation_config.suppress_tokens = list(range(len(PIECES), len(PIECES) + 5))
    return model


def nemotron(kind="NemotronAsrStreaming"):
    torch.manual_seed(0)
    config = getattr(transformers, f"{kind}Config")(
        encoder_config=ENCODER | {"sliding_window": 17},
        vocab_size=len(PIECES),
        blank_token_id=BLANK,
        decoder_hidden_size=16,
        max_symbols_per_step=1,  # or it would say one word many times in a frame
    )
    model = _randomised(getattr(transformers, f"{kind}ForRNNT")(config))
    first = model.encoder.subsampling.conv_in.weight
    first -= first.mean(2, keepdim=True)  # or the features' level would drown their changes
    model.joint.head.weight -= model.joint.head.weight.mean(1, keepdim=True)
    if hasattr(model, "prompt_projector"):
        model.prompt_projector.linear_1.weight[:, -config.num_prompts :] *= 5
    return model


def _randomised(model):
    model.eval().requires_grad_(False)
    for name, weight in model.named_parameters():  # large enough for every part to matter
        if weight.dim() > 1:
            weight.normal_(0, 1.3 * weight[0].numel() ** -0.5)
        elif "bias" in name:
            weight.normal_(0, 0.05)
    model.generation_config.decoder_start_token_id = BLANK
    return model


def _tokenizer(texts):
    pieces = Tokenizer(models.Unigram([(piece, -1.0) for piece in texts], unk_id=0))
    pieces.pre_tokenizer, pieces.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokens = {"unk_token": "<unk>", "pad_token": "<blank>"}
    return transformers.ParakeetTokenizer(tokenizer_object=pieces, **tokens)


def save_parakeet(model, folder):
    model.save_pretrained(folder)
    _tokenizer(PIECES).save_pretrained(folder)
    transformers.ParakeetFeatureExtractor(feature_size=16).save_pretrained(folder)
    (folder / "README.md").write_text("---\nlanguage:\n- en\n- fr\n---\n")
    return str(folder)


def save_nemotron(model, folder):
    model.save_pretrained(folder)
    processor = getattr(transformers, type(model).__name__.replace("ForRNNT", "Processor"))
    extractor = transformers.NemotronAsrStreamingFeatureExtractor(feature_size=16)
    with_stops = [{"s": "s.", "v": "v?"}.get(piece, piece) for piece in PIECES]
    processor(extractor, _tokenizer(with_stops)).save_pretrained(folder)
    return str(folder)


def save_wav2vec2(folder):
    torch.manual_seed(0)
    letters = ["<pad>", "<unk>", "|", *ascii_lowercase[:3].upper()]
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.Wav2Vec2Config(
        vocab_size=len(letters), num_hidden_layers=1, conv_dim=[8] * 7, **sizes
    )
    transformers.Wav2Vec2ForCTC(config).save_pretrained(folder)
    (vocabulary := folder / "vocab.json").write_text(
        json.dumps({t: i for i, t in enumerate(letters)})
    )
    transformers.Wav2Vec2CTCTokenizer(str(vocabulary)).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return str(folder)
