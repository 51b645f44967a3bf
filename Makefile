# Every target sets up what it needs, from python3 alone. docs/building.md describes them.

PYTHON ?= python3
DEV := tools/dev
PLUGIN := libonnxruntime_ep_pumice.so
CPP_FILES = $(shell find src include tests tools examples -name '*.cc' -o -name '*.[ch]')

.PHONY: build env demo wheel wheel-windows test test-cpp test-python test-package test-wheel test-drivers \
        test-windows test-guards test-asan test-tsan applications lint format docs clean
.NOTPARALLEL:

build: build/dev/build.ninja
	$(DEV) cmake --build --preset dev
	@ln -sf ../../build/dev/$(PLUGIN) python/onnxruntime_ep_pumice/$(PLUGIN)

env: .env/.ready

demo: build
	$(DEV) python examples/embed_sentences.py

# glslang needs GLIBCXX_3.4.29, which manylinux_2_34 is the first to promise. auditwheel checks the claim.
wheel: env
	rm -rf build/wheel/untagged dist/*linux*.whl
	$(DEV) pip wheel . --verbose --no-deps --no-build-isolation --wheel-dir build/wheel/untagged \
	  -C build-dir=build/wheel -C cmake.define.PUMICE_FETCH_DEPENDENCIES=ALWAYS
	$(DEV) auditwheel repair --only-plat --plat manylinux_2_34_$$(uname -m) --wheel-dir dist build/wheel/untagged/*.whl

wheel-windows: env build/windows/toolchain/.ready
	$(DEV) python -m tools.windows build

test: test-cpp test-python test-package lint

test-cpp: build
	$(DEV) --validate build/dev/pumice_tests --gtest_brief=1 $(ARGS)

test-python: build
	$(DEV) --validate python tools/check_validation_layer.py
	$(DEV) --validate pytest -n 2 $(ARGS) || \
	  { echo "If a worker crashed, this shows why: $(DEV) --validate pytest --last-failed -s"; exit 1; }

# This linker looks for the plugin's libraries under its sysroot, unless it is told where they are.
test-package: build
	rm -rf build/package/prefix
	$(DEV) cmake --install build/dev --prefix $(CURDIR)/build/package/prefix > /dev/null
	$(DEV) cmake -S tests/package -B build/package -G Ninja --log-level=WARNING \
	  -DCMAKE_PREFIX_PATH=$(CURDIR)/build/package/prefix -DCMAKE_EXE_LINKER_FLAGS=-Wl,-rpath-link,$(CURDIR)/.env/lib
	$(DEV) cmake --build build/package
	$(DEV) --validate pytest tests/package $(ARGS)

# It needs a second, optimised build, so `test` leaves it out.
test-wheel: wheel
	$(DEV) --validate tools/test-wheel dist/*linux*.whl

# Compiles for other vendors' GPUs with Mesa's drivers. `test` leaves it out, since it needs apt.
test-drivers: build build/mesa/.ready
	$(DEV) pytest -n 2 tests/drivers $(ARGS)

# So does this.
test-windows: wheel-windows build/windows/wine/.ready
	$(DEV) python -m tools.windows test $(ARGS)

# These three are slow, so `test` leaves them out.
test-guards: build
	PUMICE_GUARD_BYTES=1 $(DEV) build/dev/pumice_tests --gtest_brief=1
	PUMICE_GUARD_BYTES=1 $(DEV) pytest -n 2 -m 'not measures_memory' $(ARGS)

test-asan: env
	$(DEV) tools/test-sanitized asan '*' -n 2 $(ARGS)

# ONNX Runtime's parallel executor synchronises with atomics that ThreadSanitizer cannot see.
test-tsan: env
	$(DEV) tools/test-sanitized tsan 'Heap.*:Parallel.*:Pipelines.*' -k '(thread or transfer_queue) and not parallel_execution' $(ARGS)

# The examples' whole applications against the CPU provider. Their packages and models take several gigabytes.
applications: build build/applications/.ready
	$(DEV) build/applications/bin/python -m pytest tests/applications -s $(ARGS)

lint: build
	$(DEV) clang-format --dry-run --Werror $(CPP_FILES)
	$(DEV) ruff format --check
	$(DEV) ruff check
	$(DEV) mypy python tools examples benchmarks
	$(DEV) python tools/run_clang_tidy.py build/dev

format: env
	$(DEV) clang-format -i $(CPP_FILES)
	$(DEV) ruff check --fix-only --quiet
	$(DEV) ruff format

docs: build
	PUMICE_UPDATE_DOCS=1 build/dev/pumice_tests --gtest_brief=1 --gtest_filter='OperatorPage.*'

clean:
	rm -rf build dist python/onnxruntime_ep_pumice/$(PLUGIN)

.env/.ready: pyproject.toml tools/conda_prefix.py
	$(PYTHON) -m venv build/bootstrap
	build/bootstrap/bin/pip install --quiet 'py-rattler>=0.30,<0.31' 'tomli>=2,<3'
	build/bootstrap/bin/python tools/conda_prefix.py .env headers toolchain development
	.env/bin/python -m pip install --quiet --root-user-action=ignore --group dev
	echo ../../../../python > .env/lib/python3.12/site-packages/pumice-checkout.pth
	touch $@

build/applications/.ready: .env/.ready
	.env/bin/python -m venv build/applications
	.env/bin/python -m pip --python build/applications install --quiet --group $(CURDIR)/pyproject.toml:applications
	echo ../../../../../python > build/applications/lib/python3.12/site-packages/pumice-checkout.pth
	touch $@

build/mesa/.ready: $(filter-out %/gpus.py,$(wildcard tools/mesa_drivers/*.*)) | env
	$(DEV) python -m tools.mesa_drivers set-up

build/windows/toolchain/.ready: pyproject.toml tools/windows/toolchain.py | env
	$(DEV) python -m tools.windows set-up-toolchain
	touch $@

build/windows/wine/.ready: pyproject.toml tools/windows/wine.py | env
	$(DEV) python -m tools.windows set-up-wine
	touch $@

build/dev/build.ninja: .env/.ready CMakePresets.json
	$(DEV) cmake --preset dev --log-level=WARNING
	touch $@
