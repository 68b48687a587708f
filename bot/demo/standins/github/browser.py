"""The two flows that pass through a person's browser: linking a device, and creating the App."""

import json
import secrets
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from aiohttp import web
from yarl import URL

from bot.demo.standins.github.records import Refusal
from bot.demo.standins.github.rest import app_json
from bot.demo.standins.github.state import Handler, Request, State

DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"


@dataclass
class Device:
    user_code: str
    expires_at: float
    interval: int
    polled_at: float = 0
    login: str | None = None
    denied: bool = False


class Browser:
    def __init__(self, state: State) -> None:
        self.interval = 5
        """Seconds that a device must leave between polls."""
        self.devices: dict[str, Device] = {}
        self.manifests: list[dict[str, Any]] = []
        self._state = state
        self._logins: dict[str, str] = {}
        self._codes: dict[str, tuple[dict[str, Any], float]] = {}

    def enter_code(self, user_code: str, login: str, *, authorize: bool = True) -> None:
        """A person types the code on GitHub, and agrees or refuses. A personal App takes only its owner."""
        if self._state.app.owner_type == "User" and login != self._state.app.owner:
            return
        device = {device.user_code: device for device in self.devices.values()}[user_code]
        device.login, device.denied = login, not authorize

    def web_routes(self) -> dict[str, Handler]:
        return {
            "POST /login/device/code": self._start_device,
            "POST /login/oauth/access_token": self._poll_device,
            "POST /settings/apps/new": self._submit_manifest,
            "POST /organizations/{org}/settings/apps/new": self._submit_manifest,
        }

    def api_routes(self) -> dict[str, Handler]:
        return {"GET /user": self._get_user, "POST /app-manifests/{code}/conversions": self._convert_manifest}

    async def _start_device(self, request: Request) -> web.Response:
        state = self._state
        if request.body.get("client_id") != state.app.client_id:
            raise Refusal(404, "Not Found")
        if not state.app.device_flow:
            return _oauth(request, error="device_flow_disabled")
        code, user_code = secrets.token_hex(20), f"{secrets.token_hex(2)}-{secrets.token_hex(2)}".upper()
        self.devices[code] = Device(user_code, state.clock.now() + 900, self.interval)
        return _oauth(
            request,
            device_code=code,
            user_code=user_code,
            verification_uri=f"{state.server_url}/login/device",
            expires_in=900,
            interval=self.interval,
        )

    async def _poll_device(self, request: Request) -> web.Response:
        code, now = request.body.get("device_code", ""), self._state.clock.now()
        if request.body.get("client_id") != self._state.app.client_id:
            return _oauth(request, error="incorrect_client_credentials")
        if request.body.get("grant_type") != DEVICE_GRANT:
            return _oauth(request, error="unsupported_grant_type")
        if not (device := self.devices.get(code)):
            return _oauth(request, error="incorrect_device_code")
        if now > device.expires_at:
            return _oauth(request, error="expired_token")
        waited, device.polled_at = now - device.polled_at, now
        if waited < device.interval:
            device.interval += 5
            return _oauth(request, error="slow_down", interval=device.interval)
        if device.denied or not device.login:
            return _oauth(request, error="access_denied" if device.denied else "authorization_pending")
        token = "ghu_" + secrets.token_hex(18)
        self._logins[token] = device.login
        del self.devices[code]
        return _oauth(request, access_token=token, token_type="bearer", scope="")

    async def _get_user(self, request: Request) -> web.Response:
        if login := self._logins.get(request.credential):
            return web.json_response(self._state.add_user(login))
        self._state.app.token(request.credential)
        raise Refusal(403, "Resource not accessible by integration")

    async def _submit_manifest(self, request: Request) -> web.Response:
        """Stands for the form and for the person's click on Create."""
        try:
            manifest = json.loads(request.text("manifest"))
        except ValueError:
            raise Refusal(422, "Invalid GitHub App configuration: the manifest is not JSON") from None
        for key in ("url", "redirect_url"):
            if not isinstance(manifest, dict) or not manifest.get(key):
                raise Refusal(422, f'Invalid GitHub App configuration: "{key}" wasn\'t supplied.')
        self.manifests.append(manifest)
        code = secrets.token_hex(20)
        self._codes[code] = (manifest, self._state.clock.now() + 3600)
        query = {"code": code} | {key: value for key, value in request.http.query.items() if key == "state"}
        target = URL(manifest["redirect_url"]).update_query(query)
        return web.Response(status=302, headers={"Location": str(target)})

    async def _convert_manifest(self, request: Request) -> web.Response:
        manifest, expires_at = self._codes.pop(request["code"], ({}, 0))
        if expires_at < self._state.clock.now():
            raise Refusal(404, "Not Found")
        app = self._state.app
        app.permissions = {"metadata": "read", **manifest.get("default_permissions", {})}
        app.device_flow = False
        keys = {"pem": app.private_key, "webhook_secret": None, "client_secret": secrets.token_hex(20)}
        return web.json_response(app_json(self._state) | keys, status=201)


def _oauth(request: Request, **answer: object) -> web.Response:
    if "json" in request.http.headers.get("Accept", ""):
        return web.json_response(answer)
    return web.Response(text=urlencode(answer), content_type="application/x-www-form-urlencoded")
