"""A linear head on fixed features, fitted to convergence, with its penalty chosen on validation."""

import math
import warnings
from typing import TypeAlias

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from torch import nn

from docgraph import progress
from docgraph.inference.calibration import Temperature
from docgraph.models.features import centre_and_scale
from docgraph.models.fusion import cross_entropy, log_probabilities

Features: TypeAlias = np.ndarray | csr_array

_LADDERS = {"svm": (0.125, 0.5, 2, 8), "logistic": (1, 4, 16, 64, 256, 1024)}
"""Values of C, for features of unit length. They are climbed for as long as the validation loss falls."""
_LEAST_GAIN = 0.005
_CERTAIN = 10.0


def fit_head(
    kind: str,
    classes: int,
    train: Features,
    targets: np.ndarray,
    validation: Features,
    validation_targets: np.ndarray,
) -> nn.Linear:
    """The head is calibrated, so that an SVM's margins can be mixed and compared as probabilities."""
    shift, scale = np.zeros(train.shape[1], np.float32), 1.0
    if isinstance(train, np.ndarray):
        mean, deviation = centre_and_scale(torch.from_numpy(train))
        shift, scale = mean.numpy(), float(deviation) * math.sqrt(train.shape[1])
        train = (train - shift) / scale
    else:
        train = csr_array(
            (train.data, train.indices.astype(np.int32), train.indptr.astype(np.int32)), train.shape
        )
    truth = torch.from_numpy(validation_targets)
    head, least_loss = nn.Linear(train.shape[1], classes), math.inf
    for inverse_penalty in progress.track(_LADDERS[kind], "Fitting a linear model"):
        weight, bias = _solve(kind, inverse_penalty, classes, train, targets)
        weight /= scale
        bias -= weight @ shift
        scores = log_probabilities(
            torch.from_numpy(validation @ weight.T + bias), multi_label=targets.ndim == 2
        )
        temperature = Temperature.fit(scores, truth)
        loss = float(cross_entropy(temperature(scores), truth))
        if loss > least_loss * (1 - _LEAST_GAIN):
            break
        least_loss, weights = loss, {"weight": weight, "bias": bias}
        head.load_state_dict(
            {name: torch.from_numpy(value / temperature.value) for name, value in weights.items()}
        )
    return head


def _solve(
    kind: str, inverse_penalty: float, classes: int, features: Features, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    def fitted(labels: np.ndarray) -> LinearSVC | LogisticRegression:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # validation judges the result either way
            warnings.filterwarnings("ignore", "The number of unique classes")
            if kind == "svm":
                return LinearSVC(C=inverse_penalty, tol=0.01, dual=True, random_state=0).fit(features, labels)
            return LogisticRegression(C=inverse_penalty, max_iter=300).fit(features, labels)

    # A class with no training row, or with every one, has a constant answer.
    weight, bias = np.zeros((classes, features.shape[1]), np.float32), np.full(classes, -_CERTAIN, np.float32)
    if targets.ndim == 2:
        for label, column in enumerate(targets.T):
            if column.all():
                bias[label] = _CERTAIN
            elif column.any():
                model = fitted(column)
                weight[label], bias[label] = model.coef_[0], model.intercept_[0]
        return weight, bias
    model = fitted(targets)
    halves = np.array([-0.5, 0.5]) if len(model.classes_) == 2 else np.ones(len(model.classes_))
    weight[model.classes_], bias[model.classes_] = model.coef_ * halves[:, None], model.intercept_ * halves
    return weight, bias
