"""What a finished trial reports."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from docgraph.cache.files import read_versioned
from docgraph.models.decision import Decision

RESULT_FORMAT = 2
ALL_ROWS = "all_rows_"


@dataclass(frozen=True)
class Result:
    key: str
    """Equal for trials that share one training."""
    validation: dict[str, float]
    """accuracy, macro_f1, micro_f1 and loss, as fractions."""
    test: dict[str, float]
    """The same, on the texts that training never saw, or empty if there are none.

    Where that leaves rows out, each has a second form that counts them too, with `ALL_ROWS` before its name.
    """
    epochs: list[dict[str, float]]
    best_epoch: int
    temperature: float
    seconds: float
    """Of this trial's own training, without the shared steps."""
    edges: dict[str, Any]
    """An `EdgeSummary`, or empty if the trial asked for no document edges."""
    decision: dict[str, Any] = field(default_factory=dict)
    """The fields of a `Decision` that validation chose, if the data is multi-label."""
    spread_nothing: bool = False
    """Whether it asked for label spreading, and its labels turned out not to suit that."""

    def decide(self, multi_label: bool) -> Decision:
        return Decision(multi_label, **self.decision)

    @classmethod
    def read(cls, folder: Path, key: str, test: dict[str, float], edges: dict[str, Any]) -> "Result":
        """From a trial's step, with what other steps add to it."""
        return cls(key=key, test=test, edges=edges, **read_versioned(folder / "result.json", RESULT_FORMAT))

    @property
    def document_edges(self) -> int:
        return self.edges.get("pairs", 0)

    @property
    def metrics(self) -> dict[str, float]:
        parts = {"val": self.validation, "test": self.test}
        return {f"{part}_{name}": value for part, scores in parts.items() for name, value in scores.items()}
