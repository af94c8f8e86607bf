"""simulmask report"""

from dataclasses import asdict
from typing import Any

from simulmask.cli import build
from simulmask.config.commands import ReportConfig
from simulmask.corpora.options import listed
from simulmask.report.report import FILES, make_report


def run(config: ReportConfig) -> None:
    built: dict[str, Any] = {"runs": listed(config.runs), "over": listed(config.over)}
    built["metrics"] = build.metrics(config.metrics)
    built |= {"segments": config.data.segments, "references": listed(config.data.reference)}
    built["accept"] = config.data.accept
    report = make_report(
        **{key: one for key, one in asdict(config).items() if key != "data"} | built
    )
    folder = report.path.with_name(FILES)
    print(f"{len(report.runs)} run(s) in {report.path}; figures and tables in {folder}")
