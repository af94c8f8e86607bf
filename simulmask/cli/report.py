"""simulmask report"""

from dataclasses import asdict
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from simulmask.cli import build
from simulmask.cli.schema import ReportConfig
from simulmask.corpora.options import listed
from simulmask.report.report import FILES, make_report


def run(settings: DictConfig) -> None:
    config = cast(ReportConfig, OmegaConf.to_object(settings))
    built: dict[str, Any] = {"runs": listed(config.runs), "over": listed(config.over)}
    built["metrics"] = build.metrics(config.metrics)
    built |= {"segments": config.data.segments, "references": listed(config.data.reference)}
    built["accept"] = config.data.accept
    report = make_report(
        **{key: one for key, one in asdict(config).items() if key != "data"} | built
    )
    folder = report.path.with_name(FILES)
    print(f"{len(report.runs)} run(s) in {report.path}; figures and tables in {folder}")
