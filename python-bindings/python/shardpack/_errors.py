"""The exceptions. Each stands for one of the commands' exit codes."""


class ShardpackError(Exception):
    """The base of shardpack's own errors."""


class CorruptDataError(ShardpackError):
    """The data is at fault: a dataset is damaged, or a source cannot be packed."""


class UsageError(ShardpackError, ValueError):
    """The arguments are wrong, or do not fit the data."""


class NotFoundError(UsageError, FileNotFoundError):
    """A location does not exist."""


class StorageError(ShardpackError, OSError):
    """The storage failed, or refused access."""


# Tracebacks then show the names by which users catch them.
for _error in (ShardpackError, CorruptDataError, UsageError, NotFoundError, StorageError):
    _error.__module__ = "shardpack"
