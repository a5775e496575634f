"""The exceptions that programs may catch."""


class Error(Exception):
    """A run file could not be made or read, or the calls came in the wrong order."""


class NotExact(Error):
    """In exact mode, the program called an op that would not give the same bits on every machine."""


Error.__module__ = NotExact.__module__ = "samebits"  # as tracebacks name them
