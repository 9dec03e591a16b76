"""The programs that scripts/test-tools.sh installed."""

from .product import ROOT


def tool_folder(name):
    """The folder with that set's bin/ and node_modules/. Skips the test if it is missing."""
    import pytest

    folder = ROOT / "build/test-tools" / name
    if not folder.is_dir():
        pytest.skip(f"{name} is not installed: run scripts/test-tools.sh {name}, with micromamba")
    return folder
