"""The two flows that pass through a person's browser: linking an account, and creating the App."""

from dataclasses import dataclass, field
from urllib.parse import quote

from github_ops.api import Api, Rejected
from github_ops.app import API_URL, GitHubApp
from github_ops.errors import LinkFailed, NotFound, Refused

_DISABLED = "The App's device flow is off. Its owner can tick Enable Device Flow in the App's settings."
_ENDINGS = {
    "access_denied": "The request was cancelled on GitHub. Ask to link again if that was a mistake.",
    "device_flow_disabled": _DISABLED,
}


@dataclass(frozen=True)
class DeviceCode:
    """Show `user_code` and `url` privately. Times are in seconds."""

    device_code: str = field(repr=False)
    user_code: str = field(repr=False)
    url: str
    expires_in: int
    interval: int


@dataclass(frozen=True)
class Account:
    login: str
    id: int


@dataclass(frozen=True)
class Pending:
    """Poll again after `interval` seconds."""

    interval: int


@dataclass(frozen=True)
class CreatedApp:
    id: int
    slug: str
    url: str
    client_id: str
    private_key: str = field(repr=False)


class DeviceFlow:
    """Learns which GitHub account a person has. Their token is used for that alone, and is not kept."""

    def __init__(self, app: GitHubApp) -> None:
        self._app = app

    async def start(self) -> DeviceCode:
        try:
            answer = await self._app.api.post(
                f"{self._app.server_url}/login/device/code", None, {"client_id": await self._client_id()}
            )
        except Rejected as error:
            raise LinkFailed(_DISABLED if error.status == 400 else str(error)) from None
        if "error" in answer:
            raise _ending(answer["error"])
        return DeviceCode(
            device_code=answer["device_code"],
            user_code=answer["user_code"],
            url=answer["verification_uri"],
            expires_in=answer["expires_in"],
            interval=answer["interval"],
        )

    async def poll(self, device_code: str, interval: int = 5) -> Account | Pending:
        """One step, with no waiting. Raises `LinkFailed` when there is no point in another."""
        request = {
            "client_id": await self._client_id(),
            "device_code": device_code,
            "grant_type": "urn:ietf:params:oauth:grant-type:device_code",
        }
        answer = await self._app.api.post(f"{self._app.server_url}/login/oauth/access_token", None, request)
        match answer.get("error"):
            case None:
                user = await self._app.api.get("/user", answer["access_token"])
                return Account(user["login"], user["id"])
            case "authorization_pending":
                return Pending(interval)
            case "slow_down":
                return Pending(answer.get("interval", interval + 5))
            case "expired_token":
                raise await self.expired()
            case code:
                raise _ending(code)

    async def expired(self) -> LinkFailed:
        """A code also expires when GitHub would not let the person enter it."""
        return LinkFailed(
            "The code has expired. Ask for a new one with `link`. "
            f"{(await self._app.identity()).who_can_link} "
            "An operator can list anyone else under [users] in sayso.toml."
        )

    async def _client_id(self) -> str | None:
        return (await self._app.identity()).client_id


async def convert_manifest(code: str, api_url: str = API_URL) -> CreatedApp:
    """Trades the code that GitHub's manifest form sends back for the new App's id and key."""
    api = Api(api_url)
    try:
        app = await api.write(f"/app-manifests/{quote(code.strip(), safe='')}/conversions", None, None)
    except NotFound:
        raise Refused("GitHub does not know that code. It works once, within an hour: start again.") from None
    finally:
        await api.aclose()
    return CreatedApp(app["id"], app["slug"], app.get("html_url", ""), app["client_id"], app["pem"])


def _ending(code: str) -> LinkFailed:
    return LinkFailed(_ENDINGS.get(code, f"GitHub ended the link ({code}). Ask to link again."))
