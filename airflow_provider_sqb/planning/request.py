"""What a user asks to have planned."""

from typing import Literal, get_args

from msgspec import Struct

from airflow_provider_sqb.errors import UsageError

Scope = Literal["auto", "changed", "refresh", "all"]


class Request(Struct, frozen=True, kw_only=True):
    scope: Scope = "auto"
    """`auto`: whatever is stale. `changed`: code only. `refresh`: data only. `all`: stale or not."""
    models: tuple[str, ...] = ()
    """These models, stale or not, and everything downstream."""
    select: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    force: bool = False
    """Build the whole selection, stale or not."""
    recreate: tuple[str, ...] = ()
    """Build these models from nothing, replacing relations that this project did not build."""
    budget: float | None = None
    """The most compute units that the plan may cost."""
    observe_upstream: bool = True
    """Also look at the sources of unselected upstream models, to warn if those are stale."""

    def __post_init__(self) -> None:
        if self.scope not in get_args(Scope):
            raise UsageError(f"`{self.scope}` is not a scope. Use one of: {', '.join(get_args(Scope))}.")
        if self.budget is not None and not self.budget >= 0:
            raise UsageError(f"A budget is a number of compute units, 0 or more, and not {self.budget}.")
        if self.models and self.scope in ("changed", "refresh"):
            raise UsageError("Give at most one of --changed, --refresh and --models.")
