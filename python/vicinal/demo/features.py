"""Input features, kept sparse where that is much cheaper."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

_SPARSE_BELOW = 0.1


@dataclass(frozen=True)
class DenseFeatures:
    rows: Tensor

    def project(self, weight: Tensor, dropout: float, training: bool) -> Tensor:
        """`dropout(x) @ weight`."""
        return F.dropout(self.rows, dropout, training) @ weight


@dataclass(frozen=True)
class SparseFeatures:
    row_starts: Tensor
    columns: Tensor
    values: Tensor

    def project(self, weight: Tensor, dropout: float, training: bool) -> Tensor:
        """`dropout(x) @ weight`. Dropping a zero changes nothing, so only nonzeros draw random numbers."""
        kept = F.dropout(self.values, dropout, training)
        return F.embedding_bag(self.columns, weight, self.row_starts, mode="sum", per_sample_weights=kept)


type Features = DenseFeatures | SparseFeatures


def normalized(x: Tensor) -> Features:
    """Scales each row of a bag of words to sum to 1, as the papers do, and standardises other features."""
    if x.count_nonzero() >= _SPARSE_BELOW * x.numel():
        return DenseFeatures(F.normalize(x - x.mean(0), dim=0) * len(x) ** 0.5)
    rows, columns = x.nonzero(as_tuple=True)
    row_starts = torch.searchsorted(rows.contiguous(), torch.arange(len(x)))
    return SparseFeatures(row_starts, columns.contiguous(), F.normalize(x, p=1)[rows, columns])
