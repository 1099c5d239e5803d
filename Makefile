PYTHON ?= python3
BIN := .venv/bin
OLDEST ?= build/oldest
# One more than the cores of a small machine, since the browser's tests wait much of the time.
WORKERS ?= 3
# Tests that share an app or a file's models stay together (tests/conftest.py). The browser's, the longest, come first.
SPREAD := --numprocesses $(WORKERS) --dist loadgroup --no-loadscope-reorder
# Huge pages make large tensors cheaper. Systems without glibc ignore the setting.
TEST_ENV := OMP_NUM_THREADS=1 GLIBC_TUNABLES=glibc.malloc.hugetlb=1

.PHONY: run install test test-oldest lint bench pictures

run: install
	$(BIN)/streamlit run app.py

install: .venv/installed

test: .venv/has-test
	$(BIN)/python -m compileall -q vitviz  # once, for all the processes that the tests start
	$(TEST_ENV) $(BIN)/pytest $(SPREAD)

# The same tests in an environment of their own, with each requirement at its lower bound.
test-oldest:
	test -d $(OLDEST) || $(PYTHON) -m venv $(OLDEST)
	sed 's/>=/==/' requirements.txt > $(OLDEST)/bounds.txt
	$(OLDEST)/bin/python -m pip install --quiet "pip>=25.1"
	$(OLDEST)/bin/pip install --quiet --requirement $(OLDEST)/bounds.txt --group test
	$(TEST_ENV) $(OLDEST)/bin/pytest $(SPREAD) $(TESTS)

lint: .venv/has-lint .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The peers ask for the OpenCV wheel that needs libGL, so their dependencies come from the bench group.
bench: .venv/has-bench .venv/has-test
	$(BIN)/pip install --quiet --no-deps fast-vit-rollout grad-cam
	$(BIN)/python -m benchmarks $(PHOTOS)

pictures: .venv/has-test
	$(BIN)/python -m docs.make_pictures

.venv/installed: requirements.txt pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/pip install --editable .
	touch $@

.venv/has-%: .venv/installed
	$(BIN)/pip install --quiet --group $*
	touch $@
