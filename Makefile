# Every target sets up what it needs, from python3 alone. docs/building.md describes them.

PYTHON ?= python3
DEV := tools/dev
PLUGIN := libonnxruntime_ep_pumice.so
CPP_FILES = $(shell find $(wildcard src include tests examples benchmarks) -name '*.cc' -o -name '*.h')

.PHONY: build env demo test test-cpp test-python format clean
.NOTPARALLEL:

build: build/dev/build.ninja
	$(DEV) cmake --build --preset dev
	@mkdir -p python/onnxruntime_ep_pumice
	@ln -sf ../../build/dev/$(PLUGIN) python/onnxruntime_ep_pumice/$(PLUGIN)

env: .env/.ready

demo: build
	$(DEV) python examples/embed_sentences.py

test: test-cpp test-python

test-cpp: build
	$(DEV) --validate build/dev/pumice_tests --gtest_brief=1 $(ARGS)

test-python: build
	$(DEV) --validate pytest -n 2 $(ARGS)

format: env
	$(DEV) clang-format -i $(CPP_FILES)
	$(DEV) ruff check --fix-only --quiet
	$(DEV) ruff format

clean:
	rm -rf build dist python/onnxruntime_ep_pumice/$(PLUGIN)

.env/.ready: pyproject.toml tools/conda_prefix.py
	$(PYTHON) -m venv build/bootstrap
	build/bootstrap/bin/pip install --quiet 'py-rattler>=0.30,<0.31' 'tomli>=2,<3'
	build/bootstrap/bin/python tools/conda_prefix.py .env libraries compiler development
	.env/bin/python -m pip install --quiet --root-user-action=ignore --group dev
	echo ../../../../python > .env/lib/python3.12/site-packages/pumice-checkout.pth
	touch $@

build/dev/build.ninja: .env/.ready CMakePresets.json
	$(DEV) cmake --preset dev --log-level=WARNING
	touch $@
