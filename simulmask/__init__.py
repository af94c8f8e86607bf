"""Simultaneous translation with language models."""

import lazy_loader

__version__ = "0.3.0"

# Each name in __init__.pyi is imported on first use, so that scoring never waits for torch.
__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
# These two need the tools that drive them.
__all__ = [name for name in _names if name not in ("SimulEvalAgent", "SimulstreamProcessor")]
