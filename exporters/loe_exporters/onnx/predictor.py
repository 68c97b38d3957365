"""The interface that each kind of model implements for the ONNX exporter."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from loe_exporters.onnx.features import FeatureTensors
from loe_exporters.onnx.policy import RiskTensors
from loe_exporters.parity import FLOAT64_TOLERANCE


@dataclass(frozen=True)
class PredictorTensors:
    """What a predictor's nodes compute."""

    outputs: dict[str, str]
    """The tensor of each output, in the order of the graph's outputs."""
    risk: RiskTensors | None = None
    """What a lending policy acts on. It is None for a kind that takes no policy."""
    last_outputs: dict[str, str] = field(default_factory=dict)
    """The outputs that come after the policy's `action`."""


class PredictorGraph(ABC):
    """The part of a graph that depends on the kind of model. It leaves out the lending policy."""

    @abstractmethod
    def add_nodes(self, features: FeatureTensors) -> PredictorTensors:
        """Add the nodes that turn the features into a prediction to `features.graph`."""

    @property
    def metadata(self) -> dict[str, Any]:
        """Any entries that this kind adds to the graph's metadata, as JSON data."""
        return {}

    @property
    def tolerance(self) -> float:
        """How far the graph's numbers may differ from the model's."""
        return FLOAT64_TOLERANCE
