"""Programs and libraries that pip does not install. A test that lacks one says which and skips; in CI it fails."""

import ctypes.util
import os
import shutil

import pytest


def program(*names):
    """The path of the first of these programs that is on the PATH."""
    for name in names:
        if path := shutil.which(name):
            return path
    lacks(f"the program {names[0]}")


def library(name, package):
    if not ctypes.util.find_library(name):
        lacks(f"the library {name} (Debian's {package})")


def lacks(what):
    if os.environ.get("CI"):
        pytest.fail(f"needs {what}, and CI skips nothing. Install it in .ci/run.", pytrace=False)
    pytest.skip(f"needs {what}")
