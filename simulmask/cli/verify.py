"""simulmask verify"""

import sys
from dataclasses import replace
from pathlib import Path

from simulmask.cli import build
from simulmask.cli.output import complain
from simulmask.config.commands import VerifyConfig
from simulmask.corpora.corpus import Corpus
from simulmask.errors import InputError
from simulmask.policies import Learned, Policy, WaitK
from simulmask.policies.base import DECISION_FILE, overrides
from simulmask.runs.outputs import check_output_file
from simulmask.text.languages import Language

_PICTURE_FORMATS = (".png", ".pdf", ".svg")


def run(config: VerifyConfig) -> None:
    policy = build.component("policy", config.policy, Policy)
    learned = policy if isinstance(policy, Learned) else None
    policy = WaitK() if learned else policy
    if overrides(policy, "select"):
        raise InputError(
            "verify needs a policy that only counts, such as wait_k, or policy=learned"
        )
    picture = Path(config.picture).expanduser() if config.picture else None
    if picture and picture.suffix.lower() not in _PICTURE_FORMATS:
        raise InputError(f"picture must end in one of {', '.join(_PICTURE_FORMATS)}")
    if config.model.dtype not in ("auto", "float32"):
        raise InputError("verify runs in float32: other formats round too much")
    if config.data.is_given:
        corpus = config.data.read(lambda: build.languages(config))
    else:  # the invariant holds for any text, so the sample serves whatever the languages are
        corpus = Corpus.sample(
            Language.from_code("en"), Language.from_code("fr"), config.data.limit
        )

    from simulmask.attention.positions import STOCK_SCHEME
    from simulmask.models.family import Cache, History
    from simulmask.models.loading import load_weights
    from simulmask.policies.decision import Perceptron
    from simulmask.policies.weights import read_weights
    from simulmask.training.examples import blank_tape, replay
    from simulmask.training.mask_picture import draw_mask, is_mask_picture
    from simulmask.training.pairs import Pairs
    from simulmask.training.schedules import reads_under
    from simulmask.training.verification import verify, verify_context, verify_decision

    if picture:
        inputs = build.named_files(replace(config, picture=None))
        check_output_file(picture, inputs, overwrite=config.overwrite or is_mask_picture(picture))
    card = build.card(config.model)
    if not (card.record or build.task(config)["target_lang"]):
        config = replace(config, target_lang=getattr(card.tokenizer, "target_lang", None) or "fr")
    is_packed = not (card.config.is_encoder_decoder or card.admission.obstacle)
    is_stock = not (is_packed or (card.record and card.record.cache == Cache.KEEP))
    if picture and not is_packed:
        raise InputError("only a packed, decoder-only model has a single mask to draw")
    setup = build.setup(config, "recompute" if is_stock else "keep")
    stored = card.file(DECISION_FILE)
    if learned or (stored and read_weights(stored).kind == Perceptron.__name__):
        learned = (learned or Learned()).for_checkpoint(card.file)
    if corpus.references is None:
        raise InputError(f"{corpus.name} has no references")
    usable = Pairs(corpus, setup)
    pairs = [usable[index] for index in range(len(usable))]
    if picture:
        example = replay(blank_tape(setup, pairs[0]), pairs[0], reads_under(policy, pairs[0]))
        draw_mask(example, setup, picture, overwrite=config.overwrite)
        print(f"Drew {picture}")

    name = config.model.path
    model = load_weights(
        name, card, device=config.device, dtype="float32", device_map=config.model.device_map
    )
    found = verify(model, setup, policy, pairs)
    one_shot, compared = "stock" if is_stock else "training", f"{found.compared_tokens} tokens"
    figures = [
        (f"{one_shot} pass against streaming", found.mismatch, compared),
        ("streaming against the stock model", found.from_stock, compared),
        ("effect of unread words", found.leak, f"{found.probed_tokens} tokens"),
    ]
    if setup.layout.history is not History.JOINED:  # which keeps nothing between sentences
        modes = {one_shot: setup}
        if not (is_stock or setup.task.turns):
            modes["stock"] = setup.amended(cache=Cache.RECOMPUTE, positions=STOCK_SCHEME)
        for name_of_pass, own in modes.items():
            mismatch, count = verify_context(model, own, policy, pairs)
            figures.append((f"a talk, against {name_of_pass} passes", mismatch, f"{count} tokens"))
    if learned:
        mismatch, leak, count = verify_decision(model, setup, learned, pairs)
        if not is_stock:  # or no one pass holds them all
            figures.append(("decision, against a training pass", mismatch, f"{count} drafts"))
        figures.append(("decision, effect of unread words", leak, f"{count} drafts"))
    print(f"{name}, {setup.summary}, float32: {usable.summary()}\n")
    for label, value, over in figures:
        print(f"  {label:<34}{value:9.1e}   over {over}")
    print()
    if caveat := setup.family.stock_caveat(card.config):
        print(f"The second figure is not held to the tolerance: {caveat}.")
        del figures[1]
    if max(value for _, value, _ in figures) > config.tolerance:
        complain(f"FAILED: logits differ by more than the tolerance of {config.tolerance:g}")
        sys.exit(1)
    print(f"Passed: within {config.tolerance:g}")
