"""The one training loop: epochs, early stopping, and the best epoch by validation."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from docgraph import progress
from docgraph.errors import TrainingError
from docgraph.inference.calibration import probabilities
from docgraph.training.metrics import Metrics, measure, merit

OnEpoch = Callable[[int, Metrics], None]


class Recipe(ABC):
    """What is trained, on which batches, and how it scores the validation set."""

    module: nn.Module
    optimizer: torch.optim.Optimizer
    schedule: torch.optim.lr_scheduler.LRScheduler | None = None
    max_gradient_norm: float | None = None

    @abstractmethod
    def batches(self) -> Sequence[Any]: ...

    @abstractmethod
    def loss(self, batch: Any) -> Tensor: ...

    @abstractmethod
    def validation_scores(self) -> Tensor: ...

    def snapshot(self) -> Any:
        return {name: value.clone() for name, value in self.module.state_dict().items()}

    def restore(self, snapshot: Any) -> None:
        self.module.load_state_dict(snapshot)


@dataclass
class History:
    epochs: list[Metrics] = field(default_factory=list)
    best_epoch: int = 0


def fit(
    recipe: Recipe,
    targets: np.ndarray,
    metric: str,
    epochs: int,
    patience: int,
    label: str = "Training",
    on_epoch: OnEpoch | None = None,
) -> History:
    """Train, and leave the recipe at its best epoch. `targets` are the validation set's."""
    history, best, best_merit, least_loss, last_gain = History(), None, (-math.inf, 0.0), math.inf, 0
    for epoch in range(1, epochs + 1):
        train_loss = _train_epoch(recipe, f"{label}, epoch {epoch} of at most {epochs}")
        recipe.module.eval()
        with torch.no_grad():
            shares = probabilities(recipe.validation_scores())
        if not (math.isfinite(train_loss) and np.isfinite(shares).all()):
            raise TrainingError(f"the loss became NaN or infinite in epoch {epoch}; lower the learning rate")
        validation = measure(shares, targets)
        history.epochs.append(
            {"train_loss": train_loss} | {f"val_{name}": value for name, value in validation.items()}
        )
        # A falling loss counts as a gain too: beside a good head, a GNN learns long before accuracy moves.
        if validation["loss"] < least_loss or merit(validation, metric)[0] > best_merit[0]:
            last_gain = epoch
        least_loss = min(least_loss, validation["loss"])
        if merit(validation, metric) > best_merit:
            best, best_merit, history.best_epoch = recipe.snapshot(), merit(validation, metric), epoch
        if on_epoch:
            on_epoch(epoch, history.epochs[-1])
        if epoch - last_gain >= patience:
            break
    recipe.restore(best)
    recipe.optimizer.zero_grad()
    return history


def _train_epoch(recipe: Recipe, label: str) -> float:
    def backward(batch: Any) -> Tensor:
        recipe.optimizer.zero_grad()
        loss = recipe.loss(batch)
        loss.backward()
        if recipe.max_gradient_norm:
            nn.utils.clip_grad_norm_(recipe.module.parameters(), recipe.max_gradient_norm, foreach=True)
        return loss.detach()

    # L-BFGS compares the losses of several passes, which dropout would make noise.
    recipe.module.train(not isinstance(recipe.optimizer, torch.optim.LBFGS))
    losses: list[Any] = []
    for batch in progress.track(recipe.batches(), label):
        step: Any = partial(backward, batch)
        losses.append(recipe.optimizer.step(step))
        if recipe.schedule:
            recipe.schedule.step()
    return float(torch.stack(losses).mean())
