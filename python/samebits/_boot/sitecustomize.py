"""Python imports this at start-up, since `samebits record` puts its folder on PYTHONPATH.

The command may run any Python, so this file keeps to syntax that old ones can read.
"""

import os
import sys


def _load(name: str, folder: str) -> None:
    """By location: the package's parent may be the site-packages of another Python, and must stay off sys.path."""
    import importlib.util

    spec = importlib.util.spec_from_file_location(name, os.path.join(folder, "__init__.py"))
    if spec and spec.loader:
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    # The installation may have a sitecustomize of its own, which this one hides.
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)
        if sys.hexversion >= 0x03090000 and "SAMEBITS_RECORD" in os.environ:
            _load("samebits", os.path.dirname(here))
            from samebits import _recording

            _recording.begin(os.environ, from_start=True)


_start()
