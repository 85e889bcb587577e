BIN := .venv/bin
UV := $(BIN)/uv
# Trust the system's certificates, as pip does behind a company proxy.
export UV_SYSTEM_CERTS := 1
# Without bytecode every start compiles the project again, which tests and benchmarks would time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick trainers interop guests lint docs protos install bench paddle mlserver triton llama web gpt2 peers seaweedfs

demo: $(UV)
	$(UV) sync --locked --inexact --no-dev
	$(BIN)/runner demo

test: install
	$(BIN)/pytest -n auto

quick: install
	$(BIN)/pytest -n auto -m "not slow"

# Real servers and launchers look for public addresses, so their tests get only loopback. Linux only.
pytest_on_loopback = unshare --net $$([ $$(id -u) = 0 ] || echo --map-root-user) sh -c \
  'ip link set lo up && $(BIN)/pytest -o addopts=--import-mode=importlib $(1)'

interop: install paddle mlserver triton llama web seaweedfs
	$(call pytest_on_loopback,tests/interop)

# Real trainings, or some: make trainers ONLY=timm
trainers: install build/trainers/installed
	$(call pytest_on_loopback,tests/trainers --timeout=1200 -k "$(ONLY)")

# The guest's tests again, under interpreters that have no runner.
GUESTS := $(addprefix build/guests/,3.8 3.12 3.14)
guests: install $(GUESTS:=/installed)
	GUESTS="$(abspath $(GUESTS))" $(BIN)/pytest -n auto tests/runner/guest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy $(wildcard examples/*/src)
	$(BIN)/lint-imports
	$(BIN)/deptry src plugins conf
	DENO_NO_UPDATE_CHECK=1 $(BIN)/deno lint src/runner/ui/static
	DENO_NO_UPDATE_CHECK=1 $(BIN)/deno fmt --check --line-width 100 src/runner/ui/static

# Fills in the tables of keys and of commands from the code.
docs: install
	$(BIN)/python -m docs.generated

# Compiles the serving tasks' .proto files.
protos: install
	cd plugins/runner_tasks/serving/protos && $(abspath $(BIN))/python -m grpc_tools.protoc -I. -oall.binpb *.proto

# Every benchmark, or some: make bench BENCH="wds_resize cv_augment"
BENCH ?= $(patsubst benchmarks/%/__main__.py,%,$(wildcard benchmarks/*/__main__.py))
bench: install $(if $(filter serving_%,$(BENCH)),paddle mlserver triton llama web) \
  $(if $(filter serving_bench,$(BENCH)),peers gpt2) $(if $(filter ui,$(BENCH)),build/tensorboard/installed)
	set -e; for name in $(BENCH); do $(BIN)/python -m benchmarks.$$name; done

install: $(UV)
	$(UV) sync --locked --inexact --all-extras

# Real model servers, each in its own environment under build/.
paddle: build/paddle/installed
mlserver: build/mlserver/installed
triton: build/triton/installed
llama: build/llama/installed triton
web: build/web/installed build/minilm/downloaded
gpt2: build/gpt2/model.gguf

# Paddle Serving needs Python 3.9: the machine's (pyenv's too), else conda-forge's, else uv's.
build/paddle/installed: tests/interop/requirements/paddle.txt | $(UV)
	PYENV_VERSION=3.9 $(UV) venv --clear --no-project --no-python-downloads -p 3.9 $(@D) \
	  || { rm -rf $(@D) && micromamba create -y -q -p $(abspath $(@D)) -c conda-forge python=3.9; } \
	  || $(UV) venv --clear --no-project -p 3.9 $(@D)
	$(UV) pip install --quiet --python $(@D)/bin/python --no-deps -r $<
	touch $@

build/mlserver/installed build/web/installed: build/%/installed: tests/interop/requirements/%.txt | $(UV)
	$(UV) venv --clear --no-project -p $(BIN)/python $(@D)
	$(UV) pip install --quiet --no-compile-bytecode --python $(@D)/bin/python --no-deps -r $<
	touch $@

# The stub of Triton's Python backend must match the interpreter.
build/triton/installed: tests/interop/requirements/triton.txt | $(UV)
	$(UV) venv --clear --no-project -p $(BIN)/python $(@D)
	$(UV) pip install --quiet --python $(@D)/bin/python --no-deps -r $<
	cd $(@D)/lib/python3.* && version=$${PWD##*python} && cd site-packages/pytriton/tritonserver \
	  && cp python_backend_stubs/$$version/* backends/python/
	touch $@

build/llama/installed:
	rm -rf $(@D) && micromamba create -y -q -p $(abspath $(@D)) -c conda-forge 'llama.cpp=*=cpu*'
	touch $@

# Real models, from Hugging Face.
build/minilm/downloaded: | build/web/installed
	build/web/bin/hf download --quiet --local-dir $(@D) Xenova/all-MiniLM-L6-v2 \
	  tokenizer.json onnx/model.onnx onnx/model_quantized.onnx
	touch $@

build/gpt2/model.gguf: tests/interop/servers/llama/convert.py | build/web/installed build/triton/installed
	build/web/bin/hf download --quiet --local-dir $(@D) openai-community/gpt2 \
	  config.json vocab.json merges.txt model.safetensors
	build/triton/bin/python $< $(@D) $@

# The load generators that serving_bench is measured beside, and the live page's peer.
peers: build/aiperf/huggingface build/guidellm/installed
build/aiperf/huggingface: build/aiperf/installed  # It wants a tokenizer, even unused.
	HF_HOME=$@ build/aiperf/bin/hf download openai-community/gpt2
build/aiperf/installed: PEER := aiperf==0.13.*
build/guidellm/installed: PEER := guidellm==0.8.1
build/tensorboard/installed: PEER := tensorboard==2.22.*
build/aiperf/installed build/guidellm/installed build/tensorboard/installed: | $(UV)
	$(UV) venv --clear --no-project -p $(BIN)/python $(@D)
	$(UV) pip install --quiet --python $(@D)/bin/python '$(PEER)'
	touch $@

# PyTorch and what builds on it, without runner. With pip, whose configuration may choose the build.
build/trainers/installed: tests/trainers/requirements.txt | $(UV)
	$(BIN)/python -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile -r $<
	touch $@

# The machine's Python (pyenv's too), else conda-forge's, else uv's. Hydra can't run on 3.14.
build/guests/3.8/installed: LIBRARIES := 'hydra-core==1.2.*' 'pydantic<2'
build/guests/3.12/installed: LIBRARIES := 'hydra-core==1.3.*' pydantic
build/guests/%/installed: | $(UV)
	PYENV_VERSION=$* $(UV) venv --clear --no-project --no-python-downloads -p $* $(@D) \
	  || { rm -rf $(@D) && micromamba create -y -q -p $(abspath $(@D)) -c conda-forge python=$*; } \
	  || $(UV) venv --clear --no-project -p $* $(@D)
	$(UV) pip install --quiet --compile-bytecode --python $(@D)/bin/python click typer $(LIBRARIES)
	touch $@

# A real S3 server.
seaweedfs: build/seaweedfs/bin/weed
build/seaweedfs/bin/weed:
	micromamba create -y -q -p $(abspath build/seaweedfs) -c conda-forge seaweedfs=4.18

$(UV):
	python3 -m venv .venv
	$(BIN)/pip install --quiet uv
