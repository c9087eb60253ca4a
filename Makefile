# Every target sets up what it needs. Pass flags as in: make serve ARGS="--port 9000"
PYTHON ?= python3
VENV ?= .venv
REFERENCE_VENV ?= .venv-reference
NEMO_VENV ?= .venv-nemo
BREEZE_VENV ?= .venv-breeze
GPU_VENV ?= .venv-gpu
CLIENTS_VENV ?= .venv-clients
VENVS = $(VENV) $(GPU_VENV) $(REFERENCE_VENV) $(NEMO_VENV) $(BREEZE_VENV) $(CLIENTS_VENV)
STAND_IN := build/stand-in
MAGPIE_STAND_IN := build/magpie-stand-in
BREEZE_STAND_IN := build/breeze-stand-in
# A file stays on one worker, with its clusters. A test that ends its worker is not run again.
# NumPy's idle threads would spin on the cores of the other workers.
PYTEST := OPENBLAS_NUM_THREADS=1 $(VENV)/bin/python -m pytest \
	--numprocesses auto --dist loadfile --no-loadscope-reorder --max-worker-restart 0

.PHONY: serve serve-gpu test test-fast fuzz lint test-reference test-reference-pocket \
	test-reference-magpie test-reference-breeze test-clients test-gpu test-faults bench \
	bench-magpie bench-breeze gpu-report clean

serve: $(VENV)/.has-core
	@exec $(VENV)/bin/mynah serve $(ARGS)

serve-gpu: $(GPU_VENV)/.has-gpu
	@exec $(GPU_VENV)/bin/mynah serve --device cuda $(ARGS)

# The tests start hundreds of processes, which may have been told to write no bytecode themselves.
test: $(VENV)/.has-test
	$(VENV)/bin/python -m compileall -q mynah_cluster
	$(PYTEST) $(ARGS)

# Skips each test that needs a downloaded model, starts a Python process or is marked `slow`. The
# first two are noticed as the test runs, so there is no list to keep. The stand-in models do run.
test-fast: $(VENV)/.has-test
	HF_HUB_OFFLINE=1 $(PYTEST) --fast -rfE $(ARGS)

# The property tests, with fresh random inputs. EXAMPLES is the number for each.
EXAMPLES ?= 5000
fuzz: $(VENV)/.has-test
	FUZZ_EXAMPLES=$(EXAMPLES) $(PYTEST) tests/properties --timeout 3600 $(ARGS)

lint: $(VENV)/.has-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

test-reference: test-reference-pocket test-reference-magpie test-reference-breeze

# Pocket, Piper and Kokoro.
test-reference-pocket: $(REFERENCE_VENV)/.has-reference
	$(REFERENCE_VENV)/bin/python -m pytest tests/reference \
		--ignore tests/reference/magpie --ignore tests/reference/breeze $(ARGS)

test-reference-magpie: $(NEMO_VENV)/.has-nemo
	$(NEMO_VENV)/bin/python -m pytest tests/reference/magpie $(ARGS)

test-reference-breeze: $(VENV)/.has-test $(BREEZE_VENV)/.has-oracle
	BREEZE_VENV=$(BREEZE_VENV) $(VENV)/bin/python -m pytest tests/reference/breeze $(ARGS)

test-clients: $(CLIENTS_VENV)/.has-clients
	@command -v chromium >/dev/null || command -v google-chrome >/dev/null || { \
		echo "The browser tests need chromium or google-chrome on PATH. On Debian, run:"; \
		echo "  sudo apt-get install chromium"; \
		echo "To run the rest without it:"; \
		echo "  $(CLIENTS_VENV)/bin/python -m pytest tests/clients -k 'not playground'"; \
		exit 1; } >&2
	$(CLIENTS_VENV)/bin/python -m pytest tests/clients $(ARGS)

test-gpu: $(GPU_VENV)/.has-gpu
	$(GPU_VENV)/bin/python -m pytest -m gpu tests/gpu tests/runtime \
		tests/reference/test_pocket_half.py $(ARGS)

# Runs the host code of ONNX Runtime's CUDA provider with no GPU. Needs Linux and g++.
CUDA_DRY := build/cuda-dry
.PHONY: test-cuda-dry
test-cuda-dry: $(VENV)/.has-test $(CUDA_DRY)/.has-wheels
	$(VENV)/bin/python -m tests.support.cuda_stand_in $(CUDA_DRY)
	PYTHONPATH=$(abspath $(CUDA_DRY)) LD_LIBRARY_PATH=$(abspath $(CUDA_DRY))/stand-ins \
		$(VENV)/bin/python -m pytest tests/cuda_dry $(ARGS)

# The GPU wheel of the release that the tests use, and CUDA's headers.
$(CUDA_DRY)/.has-wheels: pyproject.toml | $(VENV)/.has-test
	rm -rf $(CUDA_DRY)
	$(VENV)/bin/pip install --quiet --no-deps --target $(CUDA_DRY) \
		onnxruntime-gpu==$$($(VENV)/bin/python -c 'import onnxruntime as o; print(o.__version__)') \
		'nvidia-cuda-runtime==13.0.*' 'nvidia-cuda-crt==13.0.*'
	@touch $@

gpu-report: $(GPU_VENV)/.has-gpu
	$(GPU_VENV)/bin/python -m benchmarks.gpu_report $(ARGS)

test-faults: $(VENV)/.has-test
	$(VENV)/bin/python -m pytest tests/faults $(ARGS)

bench: $(VENV)/.has-test $(REFERENCE_VENV)/.has-reference
	$(VENV)/bin/python -m tests.support.stand_in $(STAND_IN)
	$(VENV)/bin/mynah bench --model $(STAND_IN) --rounds 5 --seconds 8 $(ARGS) \
		--peer "$(REFERENCE_VENV)/bin/python benchmarks/reference.py peer $(STAND_IN)"

# Long rounds, as NeMo may take minutes over one sentence.
bench-magpie: $(VENV)/.has-test $(NEMO_VENV)/.has-nemo
	$(VENV)/bin/python -m tests.support.magpie_stand_in $(MAGPIE_STAND_IN)
	$(VENV)/bin/mynah bench --model $(MAGPIE_STAND_IN) --rows 1 4 --rounds 3 --seconds 45 $(ARGS) \
		--peer "$(NEMO_VENV)/bin/python -m benchmarks.magpie_reference peer $(MAGPIE_STAND_IN)"

# The stand-in and its conversion take 11 GB of disk.
bench-breeze: $(VENV)/.has-test
	$(VENV)/bin/python -m tests.support.breeze_stand_in $(BREEZE_STAND_IN)
	$(VENV)/bin/python -m benchmarks.breeze $(BREEZE_STAND_IN) $(ARGS)

clean:
	rm -rf $(VENVS) build dist

$(addsuffix /bin/pip,$(VENVS)):
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 14) and \
		"mynah needs Python 3.11 to 3.14, not %d.%d; " % sys.version_info[:2] + \
		"name one, as in: make serve PYTHON=python3.12")'
	$(PYTHON) -m venv $(@:/bin/pip=)

$(VENV)/.has-core: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --editable .
	@touch $@

$(VENV)/.has-%: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --editable '.[$*]'
	@touch $@ $(VENV)/.has-core

$(GPU_VENV)/.has-gpu: pyproject.toml mynah_cluster/host/gpu-requirement.txt | $(GPU_VENV)/bin/pip
	$(GPU_VENV)/bin/pip install --quiet --editable '.[test]'
	$(GPU_VENV)/bin/mynah gpu install
	@touch $@

$(REFERENCE_VENV)/.has-reference: pyproject.toml | $(REFERENCE_VENV)/bin/pip
	$(REFERENCE_VENV)/bin/pip install --quiet --editable '.[test,reference]'
	@touch $@

$(NEMO_VENV)/.has-nemo: pyproject.toml | $(NEMO_VENV)/bin/pip
	$(NEMO_VENV)/bin/pip install --quiet --editable '.[test,zh,ja,nemo]'
	@touch $@

$(BREEZE_VENV)/.has-oracle: tests/reference/breeze/requirements.txt | $(BREEZE_VENV)/bin/pip
	$(BREEZE_VENV)/bin/pip install --quiet --requirement $<
	$(BREEZE_VENV)/bin/pip install --quiet --no-deps mlx-audio==0.6.5 qwen-tts==0.1.1
	@touch $@

$(CLIENTS_VENV)/.has-clients: pyproject.toml | $(CLIENTS_VENV)/bin/pip
	$(CLIENTS_VENV)/bin/pip install --quiet --editable '.[clients]'
	$(CLIENTS_VENV)/bin/pip install --quiet --no-deps pipecat-ai==1.19.0
	@touch $@
