"""Real Chromium, driven through its DevTools pipe. No host name resolves, and its own services are off."""

import base64
import json
import os
import select
import subprocess
import time

PATIENCE_S = 90
LIVE = "document.querySelector('#freshness').textContent === 'live'"


class Browser:
    def __init__(self, program, profile):
        flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
        flags += ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
        flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", f"--user-data-dir={profile}"]
        flags += ["--remote-debugging-pipe", *["--no-sandbox"] * (os.geteuid() == 0)]
        # Each renderer that it starts costs half a second.
        flags += ["--no-startup-window", "--disable-extensions", "--disable-site-isolation-trials"]
        flags += ["--renderer-process-limit=1", "--in-process-gpu", "--disable-software-rasterizer"]
        flags += ["--disable-features=SpareRendererForSitePerProcess,BackForwardCache,RenderDocument"]
        # Chromium reads its commands from descriptor 3, and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program, *flags]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self._unread, self._calls, self._session, self.events = b"", 0, {}, []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")

    def close(self):
        self._process.terminate()
        self._process.communicate(timeout=PATIENCE_S)

    def call(self, method, **params):
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while True:
            while b"\0" not in self._unread:
                assert select.select([self._process.stdout], [], [], PATIENCE_S)[0], "Chromium is silent"
                more = self._process.stdout.read(1 << 20)
                assert more, "Chromium has ended"
                self._unread += more
            text, _, self._unread = self._unread.partition(b"\0")
            if (message := json.loads(text)).get("id") == self._calls:
                return message.get("result", {})
            self.events.append(message)

    def open(self, url, width=1280, height=800, scale=1, dark=False, ready=LIVE):
        """Returns once the script `ready` is true."""
        size = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": width < 600}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.call("Emulation.setEmulatedMedia", features=[scheme])
        self.call("Page.navigate", url="about:blank")
        self.events.clear()
        self.call("Page.navigate", url=url)
        self.wait_for(ready)

    def value(self, script):
        return (
            self.call("Runtime.evaluate", expression=script, returnByValue=True)
            .get("result", {})
            .get("value")
        )

    def text(self, selector):
        return self.value(f"document.querySelector({selector!r}).innerText")

    def click(self, selector):
        self.value(f"document.querySelector({selector!r}).click()")

    def wait_for(self, script):
        deadline_s = time.monotonic() + PATIENCE_S
        while not self.value(script):
            assert time.monotonic() < deadline_s, script
            time.sleep(0.03)

    def screenshot(self, path):
        path.write_bytes(
            base64.b64decode(self.call("Page.captureScreenshot", captureBeyondViewport=True)["data"])
        )
