"""Headless Chromium, through WebDriver."""

import json
import re
import shutil
import subprocess
import urllib.error
import urllib.request
from base64 import b64decode

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--window-size=1280,1100",
]


class Browser:
    def __init__(self):
        self._driver = subprocess.Popen(
            ["chromedriver", "--port=0"], stdout=subprocess.PIPE, text=True
        )
        port = next(
            found[1]
            for line in self._driver.stdout
            if (found := re.search(r"successfully on port (\d+)", line))
        )
        self._url = f"http://127.0.0.1:{port}/session"
        options = {"binary": shutil.which("chromium"), "args": FLAGS}
        wanted = {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "ALL"}}
        self._url += "/" + self._call("", {"capabilities": {"alwaysMatch": wanted}})["sessionId"]

    def _call(self, path, body=None, method=None):
        data = None if body is None else json.dumps(body).encode()
        try:
            request = urllib.request.Request(self._url + path, data, method=method)
            with urllib.request.urlopen(request, timeout=180) as response:
                return json.load(response)["value"]
        except urllib.error.HTTPError as error:
            raise AssertionError(json.load(error)["value"]["message"]) from None

    def open(self, url):
        self._call("/url", {"url": url})

    def evaluate(self, expression):
        return self._call("/execute/sync", {"script": f"return {expression}", "args": []})

    def text(self, selector="body"):
        return self.evaluate(f"document.querySelector({json.dumps(selector)})?.innerText ?? ''")

    def click(self, label):
        """The first button whose text starts with `label`."""
        query = {"using": "xpath", "value": f"//button[starts-with(., '{label}')]"}
        (element,) = self._call("/element", query).values()
        self._call(f"/element/{element}/click", {})

    def complaints(self):
        """What the page has logged since the last call: errors, and breaches of its policy."""
        return [entry["message"] for entry in self._call("/se/log", {"type": "browser"})]

    def screenshot(self, path):
        path.write_bytes(b64decode(self._call("/screenshot")))

    def close(self):
        self._call("", method="DELETE")
        self._driver.terminate()
        self._driver.communicate()
