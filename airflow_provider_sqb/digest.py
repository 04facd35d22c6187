"""Short, stable hashes of plain data."""

from hashlib import blake2b

from msgspec import json

_ENCODER = json.Encoder(order="deterministic")


def digest(*parts: object) -> str:
    return blake2b(_ENCODER.encode(parts), digest_size=12).hexdigest()
