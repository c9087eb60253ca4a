# Every target sets up what it needs. Pass flags as in: make serve ARGS="--port 9000"
PYTHON ?= python3
VENV ?= .venv
REFERENCE_VENV ?= .venv-reference
STAND_IN := build/stand-in

.PHONY: serve test lint test-reference bench clean

serve: $(VENV)/.has-core
	@exec $(VENV)/bin/mynah serve $(ARGS)

test: $(VENV)/.has-test
	$(VENV)/bin/python -m pytest $(ARGS)

lint: $(VENV)/.has-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

test-reference: $(REFERENCE_VENV)/.has-reference
	$(REFERENCE_VENV)/bin/python -m pytest tests/reference $(ARGS)

bench: $(VENV)/.has-test $(REFERENCE_VENV)/.has-reference
	$(VENV)/bin/python -m tests.support.stand_in $(STAND_IN)
	$(VENV)/bin/mynah bench --model $(STAND_IN) --rounds 5 --seconds 8 $(ARGS) \
		--peer "$(REFERENCE_VENV)/bin/python benchmarks/reference.py peer $(STAND_IN)"

clean:
	rm -rf $(VENV) $(REFERENCE_VENV) build dist

$(VENV)/bin/pip $(REFERENCE_VENV)/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"mynah needs Python 3.11 or newer; name one, as in: make serve PYTHON=python3.12")'
	$(PYTHON) -m venv $(@:/bin/pip=)

$(VENV)/.has-core: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --editable .
	@touch $@

$(VENV)/.has-%: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --editable '.[$*]'
	@touch $@ $(VENV)/.has-core

$(REFERENCE_VENV)/.has-reference: pyproject.toml | $(REFERENCE_VENV)/bin/pip
	$(REFERENCE_VENV)/bin/pip install --quiet --editable '.[test,reference]'
	@touch $@
