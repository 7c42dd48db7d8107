"""Marks for tests that need what some systems lack."""

import sys

import pytest


def forks(test):
    test = pytest.mark.filterwarnings("ignore:.*fork")(test)
    return pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")(test)


file_modes = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes for owner, group and others")
