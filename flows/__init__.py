"""The Prefect flows. Only these names are public."""

from typing import TYPE_CHECKING

from ..stages.lazy import exporter

if TYPE_CHECKING:
    from .calibration import calibrate_flow as calibrate_flow
    from .monitoring import monitor_flow as monitor_flow
    from .stage import stage_flow as stage_flow
    from .training import training_flow as training_flow

_MODULES = {
    "calibrate_flow": ".calibration",
    "monitor_flow": ".monitoring",
    "stage_flow": ".stage",
    "training_flow": ".training",
}
__all__ = list(_MODULES)  # pyright: ignore[reportUnsupportedDunderAll]
__getattr__ = exporter(__name__, _MODULES)
