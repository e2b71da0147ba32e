"""Headless Firefox, driven over its own WebDriver BiDi port, which needs no geckodriver."""

import json
import os
import subprocess
from contextlib import closing, contextmanager

import websocket

from tests.support.servers import wait_until

# No name resolves, and nothing looks for updates, lists or services.
_OFFLINE = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.push.connection.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "app.normandy.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "browser.newtabpage.enabled": False,
    "browser.region.network.url": "",
    # The report's clips must play without the system's codecs.
    "media.ffmpeg.enabled": False,
}


class Firefox:
    def __init__(self, connection):
        self._connection, self._count = connection, 0
        self.events = []
        self._call("session.new", capabilities={})
        self._context = self._call("browsingContext.create", type="tab")["context"]
        events = ["log.entryAdded", "network.beforeRequestSent"]
        self._call("session.subscribe", events=events, contexts=[self._context])

    def _call(self, method, **params):
        self._count += 1
        self._connection.send(json.dumps({"id": self._count, "method": method, "params": params}))
        while (answer := json.loads(self._connection.recv())).get("id") != self._count:
            self.events.append(answer)
        assert answer["type"] == "success", answer
        return answer["result"]

    def get(self, url):
        self._call("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def value(self, expression):
        found = self._call(
            "script.evaluate",
            expression=f"JSON.stringify(({expression}) ?? null)",
            target={"context": self._context},
            awaitPromise=False,
            userActivation=True,
        )
        assert found["type"] == "success", found
        return json.loads(found["result"]["value"])


@contextmanager
def connection_to_firefox(program, profile):
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in _OFFLINE.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    # With this, Firefox itself refuses any connection that is not local.
    environment = os.environ | {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1", "HOME": str(profile)}
    announced = profile / "WebDriverBiDiServer.json"
    with subprocess.Popen(command, env=environment) as process:
        try:
            wait_until(
                lambda: process.poll() is not None or (announced.exists() and announced.stat().st_size), 90
            )
            url = f"ws://127.0.0.1:{json.loads(announced.read_text())['ws_port']}/session"
            options = {"timeout": 60, "suppress_origin": True, "http_no_proxy": ["127.0.0.1"]}
            with closing(websocket.create_connection(url, **options)) as connection:
                yield connection
        finally:
            process.terminate()
