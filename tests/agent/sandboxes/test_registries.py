"""The registry relay, used by real package managers from a real sandbox."""

import asyncio
import base64
import hashlib
import json
import shutil
from pathlib import Path

import pytest
from aiohttp import web

from agent.errors import SandboxError
from agent.sandboxes import BubblewrapSandbox, EgressProxy, Registry, RegistryRelay, Upstream
from agent.sandboxes.registries.public import with_sister_hosts
from tests.agent.sandboxes.contract import sh
from tests.standins.proxy import ForwardProxy, private_authority
from tests.standins.registry import TOKEN, PackageRegistry, tarball, zipped


def sandbox_for(*registries, allow=lambda host, port: False, **options):
    egress = EgressProxy(allow, allow_private=allow, relay=RegistryRelay(registries), upstream=Upstream())
    return BubblewrapSandbox(egress=egress, **options)


def needs(program):
    found = shutil.which(program, path="/usr/bin:/usr/local/bin")
    return pytest.mark.skipif(not found, reason=f"the system has no {program}")


@pytest.fixture
async def registry(tmp_path, monkeypatch):
    """One whose certificate comes from a company's authority, kept in a file beside its private key."""
    tls = private_authority(tmp_path / "ca.pem")
    (tmp_path / "both.pem").write_text((tmp_path / "ca.key").read_text() + (tmp_path / "ca.pem").read_text())
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "both.pem"))
    async with PackageRegistry(tls=tls) as registry:
        yield registry


async def status(sandbox, arguments):
    return await sh(sandbox, f"curl -s --path-as-is -o /tmp/body -w '%{{http_code}}' {arguments}")


async def test_the_relay_reads_packages_and_nothing_else(registry):
    registry.add_wheel("acme", "1.0", "")
    registry.pages["/admin"] = registry.pages["/simple/acme/settings"] = b"private"
    async with sandbox_for(Registry("python", f"{registry.url}/simple", token=TOKEN)) as sandbox:
        page = f"{registry.url}/simple/acme/"
        assert (
            await status(sandbox, f"-H 'Authorization: mine' -H 'X-HTTP-Method-Override: PUT' {page}")
            == "200"
        )
        assert await status(sandbox, f"-I {page}") == "200"
        for method in ("POST", "PUT", "PATCH", "DELETE", "MKCOL"):
            assert await status(sandbox, f"-X {method} -d data {page}") == "405"
        others = ["admin", "simple/acme/settings", "simple/../admin", "simple/%2e%2e", "admin;/a-1.whl"]
        for path in [*others, "admin%3f/a-1.whl", "admin%23/a-1.whl", "simple/%252e%252e/a-1.whl"]:
            assert await status(sandbox, f"'{registry.url}/{path}'") == "404"
    assert registry.requests == [(method, "/simple/acme/", f"Bearer {TOKEN}") for method in ("GET", "HEAD")]


async def test_a_credential_that_the_registry_repeats_does_not_reach_the_sandbox():
    login = f"Basic {base64.b64encode(f'ada:{TOKEN}'.encode()).decode()}"

    async def repeat(request):
        response = web.StreamResponse(headers={"ETag": login, "X-Echo": login, "Set-Cookie": f"t={TOKEN}"})
        await response.prepare(request)
        for piece in ("start ", login, " ", TOKEN[:9], TOKEN[9:], " end"):
            await response.write(piece.encode())
            await asyncio.sleep(0.01)  # so that the pieces arrive apart
        return response

    async with PackageRegistry(authorization=login) as registry:
        registry.pages["/simple/echo/"] = registry.pages["/echo-1.whl"] = repeat
        async with sandbox_for(
            Registry("python", f"{registry.url}/simple", username="ada", password=TOKEN)
        ) as box:
            paths = ("simple/echo/", "echo-1.whl", "simple/absent/")
            seen = await sh(box, f"curl -si {' '.join(f'{registry.url}/{path}' for path in paths)}")
            seen += await sh(box, "env; cat /proc/[0-9]*/environ 2>/dev/null; grep -rh '' /run/sayso/etc ~")
    assert seen.count("start xxx") == seen.count("xxx end") == 2 and "got 404" in seen
    assert TOKEN not in seen and login[6:] not in seen


async def test_a_redirect_takes_the_credential_to_no_other_host(registry):
    def redirect(target):
        async def page(request):
            return web.Response(status=302, headers={"Location": target})

        return page

    async with PackageRegistry(authorization=None) as storage:
        storage.pages["/blob"] = registry.pages["/blob"] = b"content"
        registry.pages["/own-1.whl"] = redirect("/blob")
        registry.pages["/far-1.whl"] = redirect(f"{storage.url}/blob")
        registry.pages["/loop-1.whl"] = registry.pages["/loop"] = redirect("/loop")
        async with sandbox_for(Registry("python", f"{registry.url}/simple", token=TOKEN)) as sandbox:
            assert await sh(sandbox, f"curl -sS {registry.url}/own-1.whl") == "content"
            assert await status(sandbox, f"{registry.url}/far-1.whl") == "302"  # a private address
            assert await status(sandbox, f"{registry.url}/loop-1.whl") == "502"
        assert storage.requests == []


async def test_a_wrong_credential_a_cut_download_and_a_removed_registry_are_failures(registry):
    async def cut(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(bytes(1000))
        request.transport.abort()
        return response

    registry.pages["/cut-1.whl"] = cut
    listed = [Registry("python", registry.url, token="wrong-credential")]
    relay = RegistryRelay(lambda: listed)
    async with BubblewrapSandbox(egress=EgressProxy(lambda *_: False, relay=relay)) as sandbox:
        said = await sh(sandbox, f"curl -s {registry.url}/acme/")
        assert "check its credential" in said and "wrong-credential" not in said
        listed = [Registry("python", registry.url, token=TOKEN)]
        assert (await sandbox.exec(f"curl -sf {registry.url}/cut-1.whl")).exit_code
        listed, before = [], len(registry.requests)
        assert (await sandbox.exec(f"curl -sf {registry.url}/acme/")).exit_code
        assert len(registry.requests) == before
    with pytest.raises(SandboxError, match="no password"):
        Registry("node", "https://ada:secret@packages.example")


async def test_a_companys_authority_and_proxy_work_inside_with_no_setting(registry, monkeypatch):
    registry.add_wheel("acme", "1.0", "")
    async with ForwardProxy() as proxy:
        monkeypatch.setenv("https_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        async with sandbox_for(Registry("python", f"{registry.url}/simple", token=TOKEN)) as sandbox:
            assert await status(sandbox, f"--noproxy '' {registry.url}/simple/acme/") == "200"
            assert "PRIVATE KEY" not in await sh(sandbox, "cat /run/sayso/certificates/*.pem")
        assert len(proxy.heads) == 1
        # With no relay, the tunnel ends at the server itself, whose certificate the sandbox must trust.
        egress = EgressProxy(lambda host, port: port == registry.port, allow_private=lambda *_: True)
        async with BubblewrapSandbox(egress=egress) as sandbox:
            assert await status(sandbox, f"--noproxy '' {registry.url}/") == "401"
        assert len(proxy.heads) == 2


def test_a_public_registrys_other_hosts_come_with_it_and_get_no_credential():
    private, pypi = (
        Registry("node", "https://npm.acme.example"),
        Registry("python", "https://pypi.org/simple", TOKEN),
    )
    _, _, files = with_sister_hosts([private, pypi])
    assert (files.address[0], files.authorization, files.default) == ("files.pythonhosted.org", "", False)


@pytest.mark.thorough
class TestPackageManagers:
    async def test_pip(self, registry):
        registry.add_wheel("acme", "1.0", "print('from the registry')")
        async with sandbox_for(Registry("python", f"{registry.url}/simple", token=TOKEN)) as sandbox:
            script = "python3 -m venv v && v/bin/pip install -q acme && v/bin/python -m acme"
            assert await sh(sandbox, script) == "from the registry"

    @needs("npm")
    async def test_npm_and_its_lock_file_keeps_the_real_address(self, registry):
        registry.add_npm_package("@acme/ui", "1.0.0", "console.log('from the registry')")
        async with sandbox_for(Registry("node", f"{registry.url}/npm", token=TOKEN)) as sandbox:
            await sh(sandbox, "echo {} > package.json && npm install @acme/ui")
            assert f"{registry.url}/npm/@acme/ui/-/ui-1.0.0.tgz" in await sh(sandbox, "cat package-lock.json")
            await sh(sandbox, "rm -rf node_modules ~/.npm && npm ci")
            assert await sh(sandbox, "node -r @acme/ui -e ''") == "from the registry"
        assert {method for method, _, _ in registry.requests} == {"GET"}

    @needs("mvn")
    async def test_maven(self, registry):
        names = "<groupId>acme</groupId><artifactId>parent</artifactId><version>1</version>"
        project = "<project><modelVersion>4.0.0</modelVersion>{}<packaging>pom</packaging></project>"
        registry.pages["/maven/acme/parent/1/parent-1.pom"] = project.format(names).encode()
        async with sandbox_for(Registry("java", f"{registry.url}/maven", token=TOKEN)) as sandbox:
            await sandbox.upload(
                "pom.xml", project.format(f"<parent>{names}</parent><artifactId>a</artifactId>").encode()
            )
            await sh(sandbox, "mvn -B -q validate && [ -s ~/.m2/repository/acme/parent/1/parent-1.pom ]")

    @needs("go")
    async def test_go(self, registry):
        module, manifest = "/go/acme.example/lib/@v/v1.0.0", "module acme.example/lib\n"
        files = {
            "acme.example/lib@v1.0.0/go.mod": manifest,
            "acme.example/lib@v1.0.0/lib.go": "package lib\n",
        }
        registry.pages |= {f"{module}.info": b'{"Version": "v1.0.0"}', f"{module}.mod": manifest.encode()}
        registry.pages[f"{module}.zip"] = zipped(files)
        async with sandbox_for(
            Registry("go", f"{registry.url}/go", token=TOKEN), env={"GOSUMDB": "off"}
        ) as box:
            await sh(box, "go mod init app && go mod download acme.example/lib@v1.0.0")
            assert await sh(box, "cat ~/go/pkg/mod/acme.example/lib@v1.0.0/lib.go") == "package lib"

    async def test_cargo(self, registry):
        if not (toolchains := sorted(Path.home().glob(".rustup/toolchains/*"))):
            pytest.skip("rustup has no toolchain")
        manifest = '[package]\nname = "{}"\nversion = "1.0.0"\n'
        crate = tarball({"acme-1.0.0/Cargo.toml": manifest.format("acme"), "acme-1.0.0/src/lib.rs": ""})
        entry = {"name": "acme", "vers": "1.0.0", "deps": [], "features": {}}
        registry.pages |= {
            "/index/config.json": json.dumps(
                {"dl": f"{registry.url}/crates", "auth-required": True}
            ).encode(),
            "/index/ac/me/acme": json.dumps(entry | {"cksum": hashlib.sha256(crate).hexdigest()}).encode(),
            "/crates/acme/1.0.0/download": crate,
        }
        options = {"mounts": [(toolchains[-1], "/opt/rust")], "env": {"PATH": "/opt/rust/bin:$PATH"}}
        async with sandbox_for(Registry("rust", f"{registry.url}/index", token=TOKEN), **options) as sandbox:
            await sandbox.upload(
                "Cargo.toml", f'{manifest.format("app")}[dependencies]\nacme = "1"\n'.encode()
            )
            await sh(
                sandbox, "mkdir src && touch src/lib.rs && cargo fetch && ls ~/.cargo/registry/cache/*/acme*"
            )


def test_poetry_may_read_pypis_json_api_and_nothing_else_outside_the_index():
    pypi, private = Registry("python", "https://pypi.org/simple"), Registry("python", "https://a.test/simple")
    for path in ("/pypi/certifi/2025.8.3/json", "/pypi/zope.interface/json", "/pypi/a/1%212.0/json"):
        assert pypi.is_page(path) and not private.is_page(path)
    assert not any(map(pypi.is_page, ["/pypi/../json", "/pypi/a/../json", "/pypi/a/1/json/x", "/manage/"]))
