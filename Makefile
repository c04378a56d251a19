PYTHON ?= python3
PIP = .venv/bin/python -m pip install --constraint constraints.txt
EXTRAS = stable,web,clips,atari,agents,mujoco,crafter,peers,docs,dev

.PHONY: demo test lint docs

demo: .venv/.product
	@.venv/bin/mvalign demo

# glibc then keeps freed memory, which spares the tests most of their page faults.
test: export MALLOC_TOP_PAD_ = 67108864
test: export MALLOC_MMAP_MAX_ = 0
test: export MALLOC_TRIM_THRESHOLD_ = 4000000000
test: .venv/.everything
	.venv/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/.everything
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

docs: .venv/.everything
	NO_MKDOCS_2_WARNING=1 .venv/bin/mkdocs build

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | .venv/bin/python
	$(PIP) --editable .
	@touch $@

.venv/.everything: pyproject.toml constraints.txt | .venv/bin/python
	$(PIP) --editable ".[$(EXTRAS)]"
	@touch $@ .venv/.product
