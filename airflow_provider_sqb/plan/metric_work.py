"""What a plan says of a metric."""

from typing import Literal

from msgspec import Struct

MetricState = Literal["added", "removed", "directly_modified", "indirectly_impacted", "metadata_only"]


class MetricChange(Struct, frozen=True):
    name: str
    change: MetricState
    changed: tuple[str, ...] = ()
    """The keys of its own that differ."""
    because_of: tuple[str, ...] = ()
    """The models whose new code reaches it, and for a ratio its modified measures."""
    via: tuple[str, ...] = ()
    """The changed columns that it reads, as `model.column`, or a model whose rows change."""

    @property
    def why(self) -> str:
        causes = [", ".join(self.changed), ", ".join(self.because_of)]
        via = f" (via {', '.join(self.via)})" if self.via and self.via != self.because_of else ""
        return ": ".join(filter(None, (self.change.replace("_", " "), "; also ".join(filter(None, causes))))) + via
