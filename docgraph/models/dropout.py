"""Dropout that is cheap on a CPU, where PyTorch draws a whole random number for each element."""

import torch
from torch import Tensor
from torch.nn import functional

_LEVELS = 2**16


def dropout(states: Tensor, rate: float, training: bool) -> Tensor:
    if not training or rate == 0:
        return states
    if states.device.type != "cpu":
        return functional.dropout(states, rate)
    draws = torch.empty(-(-states.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    levels = draws.view(torch.int16)[: states.numel()].view(states.shape)
    dropped_levels = round(rate * _LEVELS)
    kept = levels.ge_(dropped_levels - _LEVELS // 2).to(states.dtype)
    return (states * kept).mul_(_LEVELS / (_LEVELS - dropped_levels))
