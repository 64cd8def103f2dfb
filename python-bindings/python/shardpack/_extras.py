"""Says which extra to install when an optional package is missing."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needing(extra: str, packages: set[str], message: str) -> Iterator[None]:
    """Surrounds the imports of `packages`. One that is there but broken keeps its own error."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in packages:
            raise
        raise ModuleNotFoundError(f"{message}: pip install 'shardpack[{extra}]'", name=error.name) from error
