"""`kosa8 console`, the local page."""

import http.client
import json
import subprocess
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from harness import Response, wait_until
from harness.browser import Browser

MARKUP = "<img src=x onerror=document.title='owned'>"
FIRST_ANSWER = "document.querySelector('#held button')"
NOTE_IF_NEW_BUTTONS_WAIT = f"""new MutationObserver(() => window.waited ??= {FIRST_ANSWER}.disabled)
    .observe(document.getElementById('held'), {{childList: true}})"""
RULES = """
version: 1
tools: {send: {method: POST, host: mail.example.test, path: /send}}
rules: [{id: ask-first, effect: ask, tool: send}]
"""


@pytest.fixture
def address(private_kosa8):
    process = private_kosa8.popen("console", stdout=subprocess.PIPE, text=True)
    yield process.stdout.readline().strip()
    process.terminate()
    process.communicate()


def test_only_its_own_page_with_the_token_gets_data(address):
    url = urlsplit(address)
    token, origin = {"Authorization": f"Bearer {url.fragment}"}, {"Origin": f"http://{url.netloc}"}

    def fetch(path, headers, method="GET"):
        with closing(http.client.HTTPConnection(url.netloc)) as connection:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            assert "default-src 'none'" in response.headers["Content-Security-Policy"]
            return response.status, response.read()

    assert url.hostname == "127.0.0.1"
    status, body = fetch("/api/sandboxes", token)
    assert (status, json.loads(body)) == (200, {"sandboxes": []})
    assert fetch("/", {})[0] == 200
    assert fetch("/api/sandboxes", {})[0] == 401
    assert fetch("/api/sandboxes", {"Authorization": "Bearer " + "0" * 48})[0] == 401
    assert fetch("/api/sandboxes", token | {"Origin": "http://site.example.test"})[0] == 403
    assert fetch("/api/sandboxes", token | {"Host": f"site.example.test:{url.port}"})[0] == 403
    assert fetch("/api/diff/none", token, "POST")[0] == 403
    assert b"sandbox.not_found" in fetch("/api/diff/none", token | origin, "POST")[1]
    for path in ["/api/egress/--help", "/api/egress/", "/api/approve/abc", "/../kosa8-guestd"]:
        assert fetch(path, token | origin)[0] == 404


@pytest.mark.soak
def test_hostile_text_stays_text_in_a_browser(
    private_kosa8, address, repository, internet, tmp_path
):
    server = internet.https("mail.example.test", lambda request: Response("sent"))
    (tmp_path / "rules.yaml").write_text(RULES)
    flags = ["--workspace", repository, "--rules", tmp_path / "rules.yaml"]
    flags += ["--egress-allow", server.name, "--label", f"note={MARKUP}"]
    box = private_kosa8.create(*flags, name="work")
    box.exec("sh", "-c", 'echo "$0" >"$0\u202e.txt"; curl -s secret.example.test || :', MARKUP)
    clone = private_kosa8("fork", box, "-n", 1).stdout.strip()
    body = json.dumps({"text": MARKUP + "\u200b", "account": 2**53 + 1})
    send = ["curl", "-s", f"{server.url}/send", "--json", body]
    assert "sent" not in box.exec(*send).stdout and server.requests == []

    with closing(Browser()) as browser:

        def shows(selector, text):
            wait_until(lambda: text in browser.text(selector), timeout=60)

        browser.open(address)
        shows("#sandboxes ul ul", clone)
        assert "#" not in browser.evaluate("location.href")
        browser.click("work")
        shows("#denials", "egress work --allow 'secret.example.test'")
        shows("#facts", MARKUP)
        browser.click("Show")
        shows("#diff summary", MARKUP + "\\u{202e}.txt")
        shows("#diff pre", "+" + MARKUP)
        shows("#held pre", MARKUP + "\\u{200b}")
        shows("#held pre", str(2**53 + 1))
        wait_until(lambda: not browser.evaluate(f"{FIRST_ANSWER}.disabled"))
        browser.screenshot(tmp_path / "console.png")

        browser.evaluate(NOTE_IF_NEW_BUTTONS_WAIT)
        browser.click("Approve")
        shows("#held", "Approved")
        assert browser.evaluate("window.waited") is True
        assert box.exec(*send).stdout == "sent" and len(server.requests) == 1
        private_kosa8("checkpoint", box)
        shows("#log", "sandbox.checkpoint")

        assert browser.evaluate("[document.title, document.images.length]") == ["kosa8", 0]
        fetched = browser.evaluate("performance.getEntriesByType('resource').map(e => e.name)")
        assert {urlsplit(each).netloc for each in fetched} == {urlsplit(address).netloc}
        assert browser.complaints() == []
