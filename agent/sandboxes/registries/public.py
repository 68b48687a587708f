"""The public registries. Several keep their index and their files on different hosts."""

from collections.abc import Sequence
from dataclasses import replace

from agent.sandboxes.registries.registry import Registry

PUBLIC_REGISTRIES = (
    Registry("python", "https://pypi.org/simple"),
    Registry("python", "https://files.pythonhosted.org/packages"),
    Registry("node", "https://registry.npmjs.org"),
    Registry("node", "https://registry.yarnpkg.com"),
    Registry("go", "https://proxy.golang.org"),
    Registry("rust", "https://index.crates.io"),
    Registry("rust", "https://static.crates.io/crates"),
    Registry("java", "https://repo.maven.apache.org/maven2"),
    Registry("java", "https://repo1.maven.org/maven2"),
    Registry("ruby", "https://rubygems.org"),
    Registry("ruby", "https://index.rubygems.org"),
)


def with_sister_hosts(registries: Sequence[Registry]) -> list[Registry]:
    """Listing a public registry, as where a company's mirror answers to its name, covers all of its hosts."""
    listed = {each.address for each in registries}
    kinds = {each.kind for each in PUBLIC_REGISTRIES if each.address in listed}
    sisters = [each for each in PUBLIC_REGISTRIES if each.kind in kinds and each.address not in listed]
    return [*registries, *(replace(each, default=False) for each in sisters)]
