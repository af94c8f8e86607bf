"""simulmask export"""

from typing import cast

from omegaconf import DictConfig, OmegaConf

from simulmask.cli import build
from simulmask.cli.schema import ExportConfig


def run(settings: DictConfig) -> None:
    config = cast(ExportConfig, OmegaConf.to_object(settings))

    from simulmask.training.exporting import export

    build.quieten_transformers()
    checkpoint = export(
        config.model.name,
        config.output_dir,
        dtype=config.model.dtype,
        device=config.device,
        trust_remote_code=config.model.trust_remote_code,
        overwrite=config.overwrite,
    )
    print(f"Saved in {checkpoint}")
