"""Fetches Debian's packages into a folder, whichever release this machine has."""

import os
import platform
from pathlib import Path

from .common import SetUpError, call

DEBIAN = "trixie"
BACKPORTS = f"{DEBIAN}-backports"  # The release's own Mesa has no package of shims.
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def find_mirror() -> str:
    """The one that DEBIAN_MIRROR names, or else the one that this machine gets its own release of Debian from."""
    if named := os.environ.get("DEBIAN_MIRROR"):
        return named
    system = platform.freedesktop_os_release()
    if system["ID"] == "debian":
        wanted = (f"Release: {system.get('VERSION_CODENAME')}", "Component: main")
        if found := call("apt-get", "indextargets", "--no-release-info", "--format=$(REPO_URI)", *wanted).split():
            return found[0]
    raise SetUpError("apt knows no mirror of Debian here. Set DEBIAN_MIRROR to the URL of one.")


class Apt:
    """apt with its state in a folder, where it believes that nothing is installed. It keeps the machine's proxies."""

    def __init__(self, folder: Path, mirror: str) -> None:
        self._folder = folder
        for name in ("lists/partial", "archives/partial", "empty"):
            (folder / name).mkdir(parents=True)
        (folder / "status").touch()
        suites = [("deb", DEBIAN), ("deb", BACKPORTS), ("deb-src", BACKPORTS)]
        (folder / "sources.list").write_text(
            "".join(f"{kind} [signed-by={KEYRING}] {mirror} {suite} main\n" for kind, suite in suites)
        )
        settings = {
            "Dir::Etc::SourceList": folder / "sources.list",
            "Dir::Etc::SourceParts": folder / "empty",
            "Dir::Etc::Preferences": folder / "empty" / "preferences",
            "Dir::Etc::PreferencesParts": folder / "empty",
            "Dir::State": folder,
            "Dir::State::Status": folder / "status",
            "Dir::Cache": folder,
            "APT::Default-Release": BACKPORTS,
            "APT::Install-Recommends": "false",
            "Acquire::Languages": "none",
            "Acquire::Retries": 5,
        }
        # The machine's hooks would tidy or refresh its own caches.
        hooks = ["APT::Update::Pre-Invoke", "APT::Update::Post-Invoke", "APT::Update::Post-Invoke-Success"]
        lines = [f'{key} "{value}";' for key, value in settings.items()] + [f"#clear {hook};" for hook in hooks]
        (folder / "apt.conf").write_text("\n".join(lines) + "\n")
        self._get("update", "--error-on=any")

    def _get(self, *arguments: str) -> None:
        call("apt-get", "--config-file", self._folder / "apt.conf", "--yes", *arguments, folder=self._folder)

    def unpack(self, packages: list[str], into: Path) -> None:
        """With all that they depend on, down to the C library."""
        self._get("install", "--download-only", *packages)
        for archive in sorted(self._folder.glob("archives/*.deb")):
            call("dpkg-deb", "--extract", archive, into)

    def upstream_source(self, package: str) -> Path:
        self._get("source", "--download-only", "--tar-only", f"{package}/{BACKPORTS}")
        source = self._folder / package
        source.mkdir()
        call("tar", "-xf", next(self._folder.glob(f"{package}_*.orig.tar.?z")), "-C", source, "--strip-components=1")
        return source
