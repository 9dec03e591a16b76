"""A client for kosa8's API: sealed microVMs on your own machine."""

from ._client import Client, Sandbox, Secret
from ._process import Output, Process, Result
from ._transport import Error

__all__ = ["Client", "Error", "Output", "Process", "Result", "Sandbox", "Secret"]
