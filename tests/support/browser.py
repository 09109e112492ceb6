"""Headless Chromium, driven through its debugging pipe, on pages that a test serves itself."""

import contextlib
import functools
import http.server
import itertools
import json
import os
import select
import subprocess
import threading

from .tools import require

_PATIENCE = 120  # Seconds.
_OPTIONS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--autoplay-policy=no-user-gesture-required",
    "--use-fake-ui-for-media-stream",
    "--use-fake-device-for-media-stream",
]


class _Files(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Page:
    def __init__(self, child, address):
        self._child, self._address, self._unread = child, address, b""
        self._numbers, self._session = itertools.count(1), {}
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", flatten=True, **target)
        self.send("Page.enable")

    def _next_with(self, key, value):
        while True:
            while b"\0" not in self._unread:
                assert select.select([self._child.stdout], [], [], _PATIENCE)[0], "no answer"
                part = os.read(self._child.stdout.fileno(), 2**20)
                assert part, "Chromium ended"
                self._unread += part
            text, _, self._unread = self._unread.partition(b"\0")
            if (message := json.loads(text)).get(key) == value:
                return message

    def _post(self, method, parameters):
        request = {"id": next(self._numbers), "method": method, "params": parameters}
        self._child.stdin.write(json.dumps(request | self._session).encode() + b"\0")
        self._child.stdin.flush()
        return request["id"]

    def send(self, method, **parameters):
        answer = self._next_with("id", self._post(method, parameters))
        assert "error" not in answer, answer
        return answer["result"]

    def open(self, path):
        self._post("Page.navigate", {"url": f"{self._address}/{path}"})
        self._next_with("method", "Page.loadEventFired")

    def evaluate(self, expression):
        options = {"awaitPromise": True, "returnByValue": True}
        answer = self.send("Runtime.evaluate", expression=expression, **options)
        assert "exceptionDetails" not in answer, answer["exceptionDetails"]
        return answer["result"].get("value")

    def choose_file(self, selector, path):
        found = self.send("Runtime.evaluate", expression=f"document.querySelector({selector!r})")
        self.send("DOM.setFileInputFiles", objectId=found["result"]["objectId"], files=[str(path)])


@contextlib.contextmanager
def browser(folder, profile):
    """Yield a `Page` that can open the files in a folder."""
    require("chromium")
    handler = functools.partial(_Files, directory=folder)
    options = [*_OPTIONS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
    command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", *options]
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child,
    ):
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield Page(child, f"http://127.0.0.1:{server.server_port}")
        finally:
            child.terminate()
            server.shutdown()
