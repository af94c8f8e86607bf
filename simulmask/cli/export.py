"""simulmask export"""

from simulmask.cli import build
from simulmask.config.commands import ExportConfig


def run(config: ExportConfig) -> None:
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
