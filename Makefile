# Each target installs what it needs into .venv. ARGS goes to its command: make test ARGS="-k gate"
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
export PATH := $(PATH):$(CURDIR)/.agents/node_modules/.bin:$(CURDIR)/.agents/bin:$(CURDIR)/.venv/receiver/bin

.PHONY: probe setup agents forges receiver toolchains check test quick demo bench real-model test-3.14

probe: .venv/.base
	$(BIN)/treadle probe $(ARGS)

setup: .venv/.all

# The other agent CLIs, for their tests. Needs Node 20.
agents:
	npm install --prefix .agents --no-audit --no-fund --loglevel error @google/gemini-cli@0.72.0 opencode-ai@1.19.5 @openai/codex@0.177.3

# A real Gitea, and GitHub's description of its API, for the tests of pull requests. Needs micromamba.
forges:
	micromamba create --yes --quiet --prefix $(CURDIR)/.agents/gitea --override-channels --channel conda-forge gitea=1.25.5
	mkdir -p .agents/bin && ln -sf ../gitea/bin/gitea .agents/bin/
	cd .agents && archive=$$(npm pack --silent @octokit/openapi@24.0.0) \
		&& tar -xzOf $$archive package/generated/api.github.com.json >github-openapi.json && rm $$archive

# A real OTLP receiver, for the test of traces. Needs micromamba.
receiver: setup
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv/receiver --channel conda-forge otel-tui=0.7.1

# Node's package managers and Playwright, for their tests. Two versions share a name, so none is linked.
toolchains:
	npm install --prefix .toolchains --no-audit --no-fund --loglevel error --no-bin-links --ignore-scripts \
		pnpm@12.31.0 pnpm-10@npm:pnpm@10.34.10 yarn@1.22.22 @yarnpkg/cli-dist@4.19.0 @playwright/test@1.66.1

# Needs shellcheck.
check: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	find engine plugins probes examples -name '*.sh' -exec shellcheck .ci/run {} +

test: setup
	$(BIN)/pytest -n 4 --dist worksteal $(ARGS)

# Tests in these need a CLI, a database, a container or a browser.
NEEDS_PROGRAM := acp claude cli interactive board factory forge otel protect setup test_codex.py test_container.py \
	test_enforcement.py test_fixture.py test_in_the_factory.py test_network.py test_sandbox.py test_tables.py
# These import the providers' clients, or are slow for another reason.
SLOW := test_chain_model.py test_collections.py test_compaction.py test_mcp_servers.py test_model_checkup.py \
	test_model_request.py test_models.py test_provider_errors.py test_responses_dialect.py test_temp_folders.py \
	test_transcript.py test_typing.py
quick: setup
	$(BIN)/pytest -n 3 --dist worksteal tests/engine tests/plugins $(foreach name,$(NEEDS_PROGRAM) $(SLOW),--ignore-glob='*/$(name)') \
		-k "not (claude or codex or gemini or opencode or podman or container or anthropic or openai or provider)" $(ARGS)

# The engine's tests on the newest Python, but for those of agent CLIs. Needs micromamba.
NEWEST := .venv/python3.14
NEWEST_TESTS ?= tests/engine -k "not (claude or codex or gemini or opencode or test_clis or report_page)"
test-3.14: $(NEWEST)/.installed
	$(NEWEST)/bin/python -m pytest $(NEWEST_TESTS) $(ARGS)

$(NEWEST)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	test -x $(NEWEST)/bin/python || micromamba create --yes --quiet --prefix $(CURDIR)/$(NEWEST) --override-channels --channel conda-forge python=3.14 pip
	$(NEWEST)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt --editable '.[all,dev]'
	@touch $@

demo: setup
	$(BIN)/python examples/demo.py $(ARGS)

bench: setup
	$(BIN)/python tests/bench/run.py $(ARGS)

# A real 135M model on llama.cpp, outside CI. Needs micromamba.
real-model: setup .real-model/llama/bin/llama-server .real-model/model.gguf
	$(BIN)/pytest tests/real_model/check.py $(ARGS)

.real-model/llama/bin/llama-server:
	micromamba create --quiet --yes --prefix $(CURDIR)/.real-model/llama --channel conda-forge 'llama.cpp=9222=cpu*'

.real-model/model.gguf: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --upgrade --target .real-model/python gguf==0.19.0 huggingface_hub
	PYTHONPATH=.real-model/python $(BIN)/python tests/real_model/convert.py $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else "Treadle needs Python 3.11 or newer: set PYTHON")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

.venv/.all: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[all,dev]'
	@touch $@ .venv/.base
