"""Recognises onnxruntime-directml, which installs an older ONNX Runtime into the same folder as onnxruntime does.

The package's annotations are lazy, so that it can be imported beside any release and say this.
"""

import onnxruntime as ort

_OLDEST_RELEASE = (1, 26)


def require_stock_build() -> None:
    release = tuple(map(int, ort.__version__.split(".")[:2]))
    if release < _OLDEST_RELEASE and "DmlExecutionProvider" in ort.get_available_providers():
        # Uninstalling either package deletes the other's files too.
        raise RuntimeError(
            f"onnxruntime-directml {ort.__version__} hides the onnxruntime package, which Pumice needs. "
            "Run `pip uninstall onnxruntime-directml onnxruntime`, then `pip install onnxruntime`."
        )
