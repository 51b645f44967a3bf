"""`python -m onnxruntime_ep_pumice` is the `pumice` command."""

from ._cli import main

if __name__ == "__main__":
    main()
