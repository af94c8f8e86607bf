"""simulmask report"""

from pathlib import Path
from typing import cast

from omegaconf import DictConfig, OmegaConf

from simulmask.cli.output import warn
from simulmask.cli.schema import ReportConfig
from simulmask.data.files import require_writable_folder
from simulmask.errors import InputError, require_count
from simulmask.report.report import FILES, Report
from simulmask.report.systems import find_runs
from simulmask.scoring.run_folder import RunFolder
from simulmask.scoring.scores import check_source_rate


def run(settings: DictConfig) -> None:
    config = cast(ReportConfig, OmegaConf.to_object(settings))
    check_source_rate(config.source_rate)
    require_count("browse", config.browse, least=0)
    names = config.runs if isinstance(config.runs, list) else [config.runs]
    if not (roots := [RunFolder.at(str(name)).path for name in names]):
        raise InputError("runs needs at least one folder")
    folder = Path(config.output_dir).expanduser() if config.output_dir else roots[0]
    require_writable_folder(folder)

    runs, problems = [], []
    for path in find_runs(roots):
        try:
            runs.append(RunFolder(path).load(config.target_lang, config.source_rate))
        except InputError as error:
            problems.append(str(error))
    if not runs:
        raise InputError(problems[0])
    notes = [f"Left out: {problem}" for problem in problems]
    for note in notes:
        warn(note)
    baseline = RunFolder.at(config.baseline).path if config.baseline else None
    report = Report(
        config.title, config.quality, config.latency, config.at, baseline, config.browse
    )
    page = report.write(runs, folder, notes)
    print(f"{len(runs)} run(s) in {page}; figures and tables in {folder / FILES}")
