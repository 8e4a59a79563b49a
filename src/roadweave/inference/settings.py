"""The graph stages' settings for a model's probability."""

from roadweave.inference.model import Manifest, Sources
from roadweave.network.build import Settings
from roadweave.network.confidence import UNCALIBRATED
from roadweave.network.tidy import Tidying

# A faint road from traces is a quiet one, and the trips judge it better than its probability does.
KEEP_FAINT = Tidying(min_dangling_probability=0, min_fragment_probability=0)


def graph_settings(manifest: Manifest, sources: Sources) -> Settings:
    """For roads found from imagery, from traces or from both."""
    calibration = manifest.calibration.get(sources, UNCALIBRATED)
    if sources == "traces":
        return Settings(manifest.thresholds["road_from_traces"], tidying=KEEP_FAINT, calibration=calibration)
    return Settings(manifest.thresholds["road"], calibration=calibration)
