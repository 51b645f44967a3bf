"""Prints the description of one of this machine's GPUs, for tools/devices: `describe_device.py [DEVICE_ID]`."""

import json
import sys

from onnxruntime_ep_pumice import _library

if __name__ == "__main__":
    description = _library.describe_device(int(sys.argv[1]) if len(sys.argv) > 1 else 0)
    print(json.dumps({"note": "Read from the device."} | description, indent=2))
