"""What a plan says of a metric."""

from typing import Literal

from msgspec import Struct

MetricState = Literal["added", "removed", "directly_modified", "indirectly_impacted", "metadata_only"]


class MetricChange(Struct, frozen=True):
    """How a metric differs from the one on record, or how the plan's new code reaches it."""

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
        """The change and its causes as a phrase."""
        phrase = self.change.replace("_", " ")
        causes = [", ".join(names) for names in (self.changed, self.because_of) if names]
        if causes:
            phrase += f": {'; also '.join(causes)}"
        if self.via and self.via != self.because_of:
            phrase += f" (via {', '.join(self.via)})"
        return phrase
