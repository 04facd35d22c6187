"""A way into a warehouse that the caller has made, such as from an Airflow connection."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlalchemy import Engine


@dataclass(frozen=True)
class Connector:
    kind: str
    """The engine's name, which is also its Airflow connection type."""
    engine: "Engine" = field(repr=False)
