"""Sorts BigQuery's errors by their reason."""

from collections.abc import Iterator
from contextlib import contextmanager

from airflow_provider_sqb.errors import TransientError, WarehouseError

_TERMINAL = {
    "accessDenied",
    "billingNotEnabled",
    "billingTierLimitExceeded",
    "blocked",
    "bytesBilledLimitExceeded",
    "duplicate",
    "invalid",
    "invalidQuery",
    "invalidUser",
    "notFound",
    "notImplemented",
    "policyViolation",
    "resourceInUse",
    "resourcesExceeded",
    "responseTooLarge",
}
_BY_STATUS: dict[object, str] = {400: "invalid", 403: "accessDenied", 404: "notFound"}
# These come as `invalidQuery`, with no code of their own.
_PASSING = ("due to concurrent update", "would affect rows in the streaming buffer")


def classify(error: BaseException) -> type[WarehouseError]:
    """A limit on rates, a fault in the service or a lost connection may pass."""
    refused = reason(error) in _TERMINAL and not any(words in message(error) for words in _PASSING)
    return WarehouseError if refused else TransientError


def reason(error: BaseException) -> str | None:
    return _detail(error, "reason") or _BY_STATUS.get(getattr(_cause(error), "code", None))


def message(error: BaseException) -> str:
    """Without the request's address, and the copy of the query that the client adds."""
    return (_detail(error, "message") or str(_cause(error))).strip()


@contextmanager
def suppressing(*reasons: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if reason(error) not in reasons:
            raise


def _detail(error: BaseException, key: str) -> str | None:
    details = getattr(_cause(error), "errors", None) or ()
    return next((each.get(key) for each in details if isinstance(each, dict)), None)


def _cause(error: BaseException) -> BaseException:
    """SQLAlchemy wraps the driver's error, which wraps the API's."""
    error = getattr(error, "orig", None) or error
    return next((each for each in error.args[:1] if isinstance(each, BaseException)), error)
