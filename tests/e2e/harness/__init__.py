"""What end-to-end tests and benchmarks share. See docs/testing.md."""

from .internet import Internet
from .product import (
    BIN,
    ROOT,
    SHARE,
    Kosa8,
    Result,
    Sandbox,
    files_containing,
    open_files,
    wait_until,
)
from .servers import Request, Response
from .tools import tool_folder

__all__ = [
    "BIN",
    "ROOT",
    "SHARE",
    "Internet",
    "Kosa8",
    "Request",
    "Response",
    "Result",
    "Sandbox",
    "files_containing",
    "open_files",
    "tool_folder",
    "wait_until",
]
