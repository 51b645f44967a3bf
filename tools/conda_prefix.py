"""Installs groups of conda-forge packages, as listed in pyproject.toml, into a prefix."""

import argparse
import asyncio
from pathlib import Path

import rattler
import tomli

PYPROJECT = Path(__file__).resolve().parent.parent / "pyproject.toml"


def package_specs(groups: list[str]) -> list[str]:
    table = tomli.loads(PYPROJECT.read_text(encoding="utf-8"))["tool"]["pumice"]["conda"]
    return [spec.format(platform=rattler.Subdir.current()) for group in groups for spec in table[group]]


async def install(prefix: Path, specs: list[str]) -> None:
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("groups", nargs="+", help="keys of [tool.pumice.conda]")
    args = parser.parse_args()
    asyncio.run(install(args.prefix.resolve(), package_specs(args.groups)))


if __name__ == "__main__":
    main()
