"""A study from training to figure, in notebook cells: two methods, two seeds, two latencies.

    python study.py [MODEL]

It is far too small to show anything: put in real data and some hundred steps. Run it again after
an interruption, and it goes on where it was.
"""

# %%
import sys

from simulmask import (
    Translator,
    WaitK,
    WaitKSchedule,
    evaluate,
    fine_tune,
    make_report,
    sample_sentences,
)

is_script = sys.argv[0].endswith("study.py")
model = sys.argv[1] if is_script and sys.argv[1:] else "HuggingFaceTB/SmolLM2-135M-Instruct"
english, french = sample_sentences("en"), sample_sentences("fr")

# %% Train.
checkpoints = [
    fine_tune(
        model,
        english[:12],
        french[:12],
        target_lang="fr",
        method=method,
        schedule=WaitKSchedule([1, 3]),
        lora={"rank": 4},
        batch_size=4,
        max_steps=3,
        seed=seed,
        output_dir=f"study/{method}-{seed}",
    )
    for method in ("simulmask", "offline")
    for seed in (0, 1)
]

# %% Evaluate.
for checkpoint in checkpoints:
    translator = Translator.from_pretrained(checkpoint, max_target_tokens=24)
    for k in (1, 3):
        folder = checkpoint.path / f"wait-{k}"
        print(evaluate(translator, english[12:], french[12:], policy=WaitK(k), output_dir=folder))

# %% Compare. A point is the mean over the seeds.
report = make_report("study", quality="chrF")
for row in report.table:
    print(f"{row['system']}, {row['setting']}: chrF {row['chrF']:.1f} ± {row['chrF sd']:.1f}")
print("The figure is", report.path.parent / "report/quality.pdf")
report  # noqa: B018 (a notebook shows it)
