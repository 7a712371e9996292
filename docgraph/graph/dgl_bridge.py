"""Export to DGL, for the `dgl` extra."""

import os
from types import ModuleType
from typing import Any

import torch
from scipy.sparse import coo_array

from docgraph.errors import UserError, missing_extra

# Otherwise DGL prints a notice and writes to ~/.dgl. It is set on import, for plug-ins that import DGL themselves.
os.environ.setdefault("DGLBACKEND", "pytorch")


def import_dgl() -> ModuleType:
    try:
        import dgl
    except ImportError as error:
        raise UserError(missing_extra(error) or f"DGL can't be imported ({error})") from None
    return dgl


def to_dgl_graph(raw: coo_array, normalised: coo_array, documents: int) -> Any:
    ends = (torch.from_numpy(raw.col).long(), torch.from_numpy(raw.row).long())
    exported = import_dgl().graph(ends, num_nodes=raw.shape[0])
    exported.edata["weight"] = torch.from_numpy(raw.data)
    exported.edata["normalised"] = torch.from_numpy(normalised.data)
    exported.ndata["is_document"] = torch.arange(raw.shape[0]) < documents
    return exported


def to_dgl_block(sources: torch.Tensor, destinations: torch.Tensor, shape: tuple[int, int]) -> Any:
    dgl = import_dgl()
    try:
        return dgl.create_block((sources, destinations), num_src_nodes=shape[1], num_dst_nodes=shape[0])
    except dgl.DGLError:
        if not sources.is_cuda:
            raise
        raise UserError(
            "this build of DGL has no CUDA; hide the GPU by setting CUDA_VISIBLE_DEVICES to nothing"
        ) from None
