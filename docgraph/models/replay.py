"""CUDA graphs of an encoder's forward and backward pass.

A GPU runs a batch's thousand kernels faster than Python can launch them, so they are recorded once for each shape.
`torch.cuda.make_graphed_callables` would keep a copy of all the gradients for each shape.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from docgraph.models.packing import Ragged

Forward = Callable[[Ragged], Tensor]


@dataclass(frozen=True)
class _Recording:
    batch: Ragged
    forward: torch.cuda.CUDAGraph
    output: Tensor
    backward: torch.cuda.CUDAGraph
    output_gradient: Tensor


class Replays:
    """All shapes share their memory, so a backward pass has to come before the next forward pass."""

    def __init__(self, weights: Sequence[Tensor]) -> None:
        self._weights = weights
        self._gradients = [torch.empty_like(weight) for weight in weights]
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
        self._recordings: dict[tuple[int, ...], _Recording] = {}

    def __call__(self, forward: Forward, batch: Ragged) -> Tensor:
        """`forward(batch)`. Its backward pass sets the weights' gradients, rather than adding to them."""
        shape = (*batch.tokens.shape, *batch.offsets.shape, batch.longest)
        if shape not in self._recordings:
            self._recordings[shape] = self._record(forward, batch)
        recording = self._recordings[shape]
        recording.batch.tokens.copy_(batch.tokens)
        recording.batch.offsets.copy_(batch.offsets)
        recording.forward.replay()

        def backward(gradient: Tensor) -> None:
            recording.output_gradient.copy_(gradient)
            recording.backward.replay()
            for weight, found in zip(self._weights, self._gradients, strict=True):
                weight.grad = found

        output: Any = recording.output.clone().requires_grad_()
        output.register_hook(backward)
        return output

    def _record(self, forward: Forward, batch: Ragged) -> _Recording:
        batch = replace(batch, tokens=batch.tokens.clone(), offsets=batch.offsets.clone())
        graphs = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        # Autocast's cache would keep the weights as they were during the recording.
        with (
            torch.random.fork_rng([batch.tokens.device]),
            torch.autocast("cuda", torch.bfloat16, True, False),
        ):
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):  # libraries set themselves up on first use
                torch.autograd.grad(forward(batch).sum(), self._weights)
            with torch.cuda.graph(graphs[0], self._pool, self._stream):
                output = forward(batch)
            output_gradient = torch.empty_like(output)
            with torch.cuda.graph(graphs[1], self._pool, self._stream), torch.autocast("cuda", enabled=False):
                gradients = torch.autograd.grad(output, self._weights, output_gradient)
                torch._foreach_copy_(self._gradients, list(gradients))
        return _Recording(batch, graphs[0], output.detach(), graphs[1], output_gradient)
