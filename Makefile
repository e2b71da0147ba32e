PYTHON ?= python3
BIN := .venv/bin
PYTEST := -m pytest --numprocesses 2 --dist loadfile

.PHONY: install demo test test-slow test-oldest lint

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/wmscore demo

test: install
	$(BIN)/python $(PYTEST) -m 'not slow'

test-slow: install
	$(BIN)/python -m pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

OLD := .venv-oldest/bin
TRAINING := torch torchvision transformers numpy diffusers
TRAINING_VERSIONS := $(OLD)/pip freeze | grep -E $(foreach name,$(TRAINING),-e '^$(name)==')

# A training environment, then the wheel as a user installs it, then every dependency at its lower bound.
.venv-oldest/installed: pyproject.toml constraints-oldest.txt
	$(PYTHON) -m venv --clear .venv-oldest
	$(OLD)/pip install --quiet --constraint constraints-oldest.txt $(TRAINING) accelerate wandb scipy pandas pyarrow
	$(TRAINING_VERSIONS) > .venv-oldest/before.txt
	$(OLD)/pip wheel --quiet --no-deps --wheel-dir .venv-oldest/dist .
	$(OLD)/pip install --quiet .venv-oldest/dist/wmscore-*.whl
	$(OLD)/python -I -c 'import av, cv2, numba, pandas, wmscore; wmscore.Evaluator("psnr")'
	$(TRAINING_VERSIONS) | diff .venv-oldest/before.txt -
	$(OLD)/pip install --quiet --constraint constraints-oldest.txt "$$(echo .venv-oldest/dist/wmscore-*.whl)[dev]"
	$(TRAINING_VERSIONS) | diff .venv-oldest/before.txt -
	touch $@

# What the tests download comes first, since another release of Ray runs without a network.
test-oldest: .venv-oldest/installed
	$(OLD)/python -m tests.support.weights .pytest_cache/wmscore/weights --narrow
	WMSCORE_CACHE=.pytest_cache/wmscore/cache WMSCORE_WEIGHTS= $(OLD)/wmscore weights fetch --metrics dino
	.ci/offline $(OLD)/python $(PYTEST) -m 'not slow'
	.ci/offline $(OLD)/wmscore demo --out .venv-oldest/demo --weights .pytest_cache/wmscore/weights
