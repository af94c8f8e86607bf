"""simulmask align"""

from dataclasses import replace
from pathlib import Path

from simulmask.alignment import Aligner, align
from simulmask.cli import build
from simulmask.config.commands import AlignConfig
from simulmask.errors import InputError, NoTargetLanguage
from simulmask.runs.folder import LOG, RunFolder
from simulmask.runs.outputs import check_output_file
from simulmask.scoring.options import ScoringOptions
from simulmask.text.languages import Language


def run(config: AlignConfig) -> None:
    aligner = build.component("aligner", config.aligner, Aligner)
    folder, output = (
        RunFolder.at(config.run, ScoringOptions(accept=config.data.accept)) if config.run else None,
        Path(config.output).expanduser(),
    )
    inputs = [
        *build.named_files(replace(config, output="")),
        *([folder.path / LOG] if folder else []),
    ]
    check_output_file(output, inputs, overwrite=config.overwrite)
    record = folder.record() if folder else {}
    source = config.source_lang or record.get("source_lang")
    target = config.target_lang or record.get("target_lang")

    def languages() -> tuple[Language, Language]:
        if not target:
            raise NoTargetLanguage("set target_lang")
        return Language.from_code(source or "en"), Language.from_code(target)

    pairs: list[tuple[str, str]] = []
    if config.data.is_given:
        if not (corpus := config.data.read(languages, split="train")).references:
            raise InputError("align needs data.reference too, or a corpus with both sides")
        pairs = list(zip(corpus.sources, corpus.references, strict=True))
    more: list[tuple[str, str]] = []
    if folder:
        outputs = (scored := folder.load(target)).sentences
        if scored.scores.by_language() or not any(output.source for output in outputs):
            raise InputError(
                f"{folder.path} must hold the text of its sources, in one language pair"
            )
        more = pairs + [(output.source, output.reference) for output in outputs]
        pairs = [(output.source, output.prediction) for output in outputs]
    if not pairs:
        raise InputError("set data.source and data.reference, or run=FOLDER for a run's output")
    sources, targets = zip(*pairs, strict=True)
    align(
        sources,
        targets,
        output,
        source_lang=source,
        target_lang=target,
        aligner=aligner,
        more_pairs=more,
        accept=config.data.accept,
        overwrite=config.overwrite,
    )
    print(f"Aligned {len(pairs):,} pairs into {output}")
