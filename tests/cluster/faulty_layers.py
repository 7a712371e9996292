"""Plug-in GNNs that never finish an epoch."""

import os
import signal

import torch
from torch import nn

from docgraph.models import Layer


class Raises(Layer):
    def __init__(self, spec):
        super().__init__(spec)
        self.linear = nn.Linear(spec.inputs, spec.outputs)

    def forward(self, source, destination, edges):
        raise ValueError("a bug in the layer")


class Allocates(Raises):
    def forward(self, source, destination, edges):
        return torch.empty(2**58)


class IsKilled(Raises):
    def forward(self, source, destination, edges):
        os.kill(os.getpid(), signal.SIGKILL)  # as the kernel does when memory runs out
