"""Temperature scaling (Guo et al. 2017): it changes confidences and never a predicted label."""

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor

_LOG_RANGE = (-5.0, 3.0)


def probabilities(scores: Tensor) -> np.ndarray:
    """[rows, classes], from log-probabilities with or without the multi-label axis."""
    return (scores[..., 1] if scores.ndim == 3 else scores).exp().cpu().numpy()


@dataclass(frozen=True)
class Temperature:
    value: float

    @classmethod
    def fit(cls, scores: Tensor, targets: Tensor) -> "Temperature":
        """Targets are smoothed as Platt's are, so that a validation set with no error can't claim certainty."""
        from scipy.optimize import minimize_scalar

        doubt = 1 / (targets.numel() + 2)

        def loss(log_temperature: float) -> float:
            scaled = cls(math.exp(log_temperature))(scores)
            return -float(
                (1 - doubt) * scaled.gather(-1, targets[..., None].long()).mean() + doubt * scaled.mean()
            )

        return cls(math.exp(minimize_scalar(loss, bounds=_LOG_RANGE, options={"xatol": 1e-3}).x))

    def __call__(self, scores: Tensor) -> Tensor:
        return (scores / self.value).log_softmax(-1)
