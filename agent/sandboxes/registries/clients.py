"""The variables and files that point each package manager at a registry. None holds a credential."""

import json
from collections.abc import Sequence
from urllib.parse import urlsplit
from xml.sax.saxutils import escape

from agent.sandboxes.registries.registry import Kind, Registry


def client_variables(registries: Sequence[Registry]) -> dict[str, str]:
    variables: dict[str, str] = {}
    if indexes := _defaults(registries, "python"):
        first, *others = indexes
        variables |= {"PIP_INDEX_URL": first, "UV_DEFAULT_INDEX": first}
        if others:
            variables |= dict.fromkeys(("PIP_EXTRA_INDEX_URL", "UV_INDEX"), " ".join(others))
    for url in _defaults(registries, "node")[:1]:
        variables |= dict.fromkeys(("npm_config_registry", "pnpm_config_registry"), f"{url}/")
        variables |= dict.fromkeys(("YARN_NPM_REGISTRY_SERVER", "COREPACK_NPM_REGISTRY"), url)
    if proxies := _defaults(registries, "go"):
        variables["GOPROXY"] = ",".join(proxies)
    for url in _defaults(registries, "ruby")[:1]:
        variables["BUNDLE_MIRROR__RUBYGEMS__ORG"] = url
    if plain := dict.fromkeys(urlsplit(each.url).hostname or "" for each in registries if not each.tls):
        variables |= {"PIP_TRUSTED_HOST": " ".join(plain), "YARN_UNSAFE_HTTP_WHITELIST": ",".join(plain)}
    return variables


def client_files(registries: Sequence[Registry]) -> dict[str, str]:
    """For the package managers that take no variable, by path in the home folder."""
    files = {}
    for url in _defaults(registries, "rust")[:1]:
        files[".cargo/config.toml"] = (
            '[source.crates-io]\nreplace-with = "sayso"\n'
            f"[source.sayso]\nregistry = {json.dumps(f'sparse+{url}/')}\n"
        )
    for url in _defaults(registries, "java")[:1]:
        files[".m2/settings.xml"] = (
            "<settings><mirrors><mirror><id>sayso</id><mirrorOf>central</mirrorOf>"
            f"<url>{escape(url)}</url></mirror></mirrors></settings>\n"
        )
        quoted = url.replace("\\", "%5C").replace("'", "%27")
        repository = f"repositories.maven {{ url = '{quoted}'; allowInsecureProtocol = true }}"
        files[".gradle/init.d/sayso.gradle"] = (
            f"allprojects {{ buildscript.{repository}; {repository} }}\n"
            f"beforeSettings {{ it.pluginManagement {{ {repository}; "
            "repositories.gradlePluginPortal() } }\n"
        )
    return files


def _defaults(registries: Sequence[Registry], kind: Kind) -> list[str]:
    return [each.url.rstrip("/") for each in registries if each.kind == kind and each.default]
