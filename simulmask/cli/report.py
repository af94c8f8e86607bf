"""simulmask report"""

from simulmask.cli import build
from simulmask.config.commands import ReportConfig, ReportOptions
from simulmask.corpora.options import listed
from simulmask.report.report import FILES, make_report


def run(config: ReportConfig) -> None:
    data, settings = config.data, ReportOptions.take_from(vars(config).copy())
    report = make_report(
        listed(config.runs),
        config.output_dir,
        baseline=config.baseline,
        segments=data.segments,
        references=listed(data.reference),
        accept=data.accept,
        **settings | {"metrics": build.metrics(config.metrics)},
    )
    folder = report.path.with_name(FILES)
    print(f"{len(report.runs)} run(s) in {report.path}; figures and tables in {folder}")
