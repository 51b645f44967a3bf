"""Installs groups of conda-forge packages, as listed in pyproject.toml, into a prefix."""

import argparse
import asyncio
import os
import shutil
from pathlib import Path

import rattler
import tomli

PYPROJECT = Path(__file__).resolve().parent.parent / "pyproject.toml"
WINDOWS_10 = rattler.GenericVirtualPackage(
    rattler.PackageName("__win"), rattler.Version("10"), rattler.BuildString("0")
)


def package_specs(groups: list[str]) -> list[str]:
    table = tomli.loads(PYPROJECT.read_text(encoding="utf-8"))["tool"]["pumice"]["conda"]
    return [spec.format(platform=rattler.Subdir.current()) for group in groups for spec in table[group]]


async def install(prefix: Path, specs: list[str], for_windows: bool) -> None:
    platform = rattler.Subdir("win-64") if for_windows else rattler.Subdir.current()
    system = [WINDOWS_10] if for_windows else rattler.VirtualPackage.detect()
    platforms = [platform, rattler.Subdir("noarch")]
    records = await rattler.solve(["conda-forge"], specs, platforms=platforms, virtual_packages=system)
    await rattler.install(records, prefix, platform=platform, show_progress=False)


def copy_licenses(prefix: Path) -> None:
    """Conda leaves licence texts in its package cache; the wheel's notices come from share/licenses/PACKAGE."""
    for path in prefix.glob("conda-meta/*.json"):
        record = rattler.PrefixRecord.from_path(path)
        licenses = Path(str(record.extracted_package_dir), "info", "licenses")
        if licenses.is_dir():
            shutil.copytree(licenses, prefix / "share" / "licenses" / record.name.normalized, dirs_exist_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("groups", nargs="+", help="keys of [tool.pumice.conda]")
    parser.add_argument("--windows", action="store_true", help="take the packages that run on Windows")
    args = parser.parse_args()
    asyncio.run(install(args.prefix.resolve(), package_specs(args.groups), args.windows))
    copy_licenses(args.prefix)
    # Skip the interpreter's shutdown, which races with rattler's threads and sometimes crashes.
    os._exit(0)


if __name__ == "__main__":
    main()
