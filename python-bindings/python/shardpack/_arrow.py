"""The sample table as a `pyarrow.Table`."""

try:
    import pyarrow
except ModuleNotFoundError as error:
    if error.name != "pyarrow":
        raise
    raise ModuleNotFoundError(
        "to_arrow needs pyarrow: pip install 'shardpack[arrow]'", name=error.name
    ) from error


def table(file: memoryview) -> "pyarrow.Table":
    """The table shares the memory of the Arrow IPC file."""
    return pyarrow.ipc.open_file(pyarrow.py_buffer(file)).read_all()
