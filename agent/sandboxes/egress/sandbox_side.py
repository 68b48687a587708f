"""What a sandbox needs in order to use an `EgressProxy`: ports on its loopback, variables and files."""

import shlex
from functools import partial

from agent.sandboxes.disk import PROVIDED, Disk
from agent.sandboxes.egress.proxy import EgressProxy
from agent.sandboxes.egress.relay import Handler
from agent.sandboxes.registries.clients import client_files, client_variables
from agent.sandboxes.server.client import CommandClient

PROXY_PORT = 31280
NOT_PROXIED = ("localhost", "127.0.0.1", "::1", "0.0.0.0", "sandbox")
BUNDLE_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("PIP_CERT", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "npm_config_cafile"),
)


def ports(egress: EgressProxy) -> dict[int, Handler]:
    """Clients use no proxy for loopback, so what the host serves there gets a port of its own."""
    registries = egress.relay.registries if egress.relay else ()
    relayed = [port for host, port in (each.address for each in registries) if host == "127.0.0.1"]
    wanted = [port for port in (*egress.local_ports, *relayed) if port >= 1024]  # it cannot listen lower
    return {**{port: partial(egress.serve_port, port) for port in wanted}, PROXY_PORT: egress.serve}


def variables(egress: EgressProxy) -> dict[str, str]:
    url = f"http://127.0.0.1:{PROXY_PORT}"
    proxies = {"http_proxy": url, "https_proxy": url, "no_proxy": ",".join(NOT_PROXIED)}
    java = [f"-D{s}.proxyHost=127.0.0.1 -D{s}.proxyPort={PROXY_PORT}" for s in ("http", "https")]
    java += [f"-Djavax.net.ssl.trustStore={PROVIDED}/certificates/java.p12"]
    return {
        **proxies,
        **{name.upper(): value for name, value in proxies.items()},
        **dict.fromkeys(("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"), url),
        "NODE_USE_ENV_PROXY": "1",
        **dict.fromkeys(BUNDLE_VARIABLES, f"{PROVIDED}/certificates/all.pem"),
        "NODE_EXTRA_CA_CERTS": f"{PROVIDED}/certificates/private.pem",
        "GRADLE_OPTS": " ".join(java),
        "MAVEN_OPTS": " ".join([*java, "-Daether.connector.http.useSystemProperties=true"]),
        **client_variables(egress.relay.registries if egress.relay else ()),
    }


def provide_files(egress: EgressProxy, disk: Disk) -> None:
    from agent.sandboxes.egress import certificates  # slow to import, and only a proxy needs it

    trusted = certificates.host_certificates()
    if egress.relay:
        trusted.append(egress.relay.authority.certificate)
        for name, text in client_files(egress.relay.registries).items():
            disk.provide(f"home/{name}", text)
    disk.provide("certificates/all.pem", "".join(trusted))
    disk.provide("certificates/private.pem", "".join(certificates.private_certificates(trusted)))
    disk.provide("certificates/java.p12", certificates.java_truststore("".join(trusted)))


async def link_home_files(egress: EgressProxy, client: CommandClient) -> None:
    """As links, they follow the registries from one start to the next. A file that is there already stays."""
    if names := client_files(egress.relay.registries if egress.relay else ()):
        script = f"""for name in {shlex.join(names)}; do
            mkdir -p ~/"${{name%/*}}" && ln -s "{PROVIDED}/home/$name" ~/"$name"
        done"""
        await client.exec(script, cwd="/")
