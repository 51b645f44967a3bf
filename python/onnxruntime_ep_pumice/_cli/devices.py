"""`pumice devices`"""

import click

from .. import _provider
from . import console, flags


@click.command("devices")
@flags.as_json
def command(as_json: bool) -> None:
    """List the GPUs, fastest first."""
    _provider.choose({})  # With no device, this says what to install.
    devices = [
        {
            "device_id": device_id,
            **{key: device.ep_metadata[key] for key in ("name", "kind", "driver")},
            "memory_bytes": int(device.ep_metadata["memory_bytes"]),
            **{key: device.ep_metadata[key] == "1" for key in ("float16", "cooperative_matrix")},
        }
        for device_id, device in enumerate(_provider.devices())
    ]
    if as_json:
        console.print_json({"devices": devices})
        return
    console.table(
        [">ID", "Name", "Kind", "Driver", ">Memory", "fp16", "Matrix units"],
        (
            [
                *(device[key] for key in ("device_id", "name", "kind", "driver")),
                console.size(device["memory_bytes"]),
                *("yes" if device[key] else "no" for key in ("float16", "cooperative_matrix")),
            ]
            for device in devices
        ),
    )
