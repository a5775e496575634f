"""The part of the recorder that needs torch. watcher.py puts it together."""
