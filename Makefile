PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/installed

BYTECODE ?= --compile-bytecode
TOOLS ?= build/tools
PGVECTOR := $(TOOLS)/share/extension/vector.control
CHECKERS := build/checkers

# The tests start hundreds of processes, and each would compile Lexloom again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install tools demo test test-fast test-paper test-cluster cluster cluster-stop check-infra bench pin

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@command -v $(PYTHON) >/dev/null || { echo "Lexloom needs $(PYTHON). Install it, or name it: make PYTHON=..."; exit 1; }
	@echo "Installing into .venv, which takes a few minutes."
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet $(BYTECODE) --python $(BIN)/python --constraint constraints.txt --editable ".[jobs,dev]"
	@touch $@

build/demo.jsonl: examples/demo/make_corpus.py | $(INSTALLED)
	$(BIN)/python $< $@

demo: $(INSTALLED) build/demo.jsonl
	@$(BIN)/lexloom run examples/demo/pipeline.yaml
	@echo "        (after: source .venv/bin/activate)"

test: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(if $(wildcard $(PGVECTOR)),LEXLOOM_TOOLS=$(abspath $(TOOLS))) \
		$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --ignore tests/cluster --ignore tests/paper

test-fast: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not engine and not slow" tests/lib tests/registry tests/jobs

test-paper: $(INSTALLED)
	$(BIN)/pytest tests/paper

tools: $(PGVECTOR)

# An environment from before pgvector lacks this file, and is updated in place.
$(PGVECTOR):
	@command -v micromamba >/dev/null || { echo "The cluster's programs come from conda-forge. Install micromamba."; exit 1; }
	micromamba $(if $(wildcard $(TOOLS)/conda-meta),install,create) --yes --quiet --prefix $(abspath $(TOOLS)) \
		--channel conda-forge seaweedfs=4.18 postgresql pgvector

cluster: $(INSTALLED) tools
	$(BIN)/python infra/local_cluster.py start --tools $(TOOLS)

cluster-stop: $(INSTALLED)
	$(BIN)/python infra/local_cluster.py stop

test-cluster: $(INSTALLED) tools
	LEXLOOM_TOOLS=$(abspath $(TOOLS)) $(BIN)/pytest tests/cluster

$(CHECKERS)/bin/airflow:
	micromamba create --yes --quiet --prefix $(abspath $(CHECKERS)) --channel conda-forge \
		docker-compose kubernetes-client nodejs shellcheck
	PATH=$(abspath $(CHECKERS))/bin:$$PATH npm install --global --silent --prefix $(CHECKERS) dockerfile-utils
	$(PYTHON) -m venv $(CHECKERS)
	$(CHECKERS)/bin/python -m pip install --quiet kubernetes-validate apache-airflow-core apache-airflow-providers-standard

check-infra: $(CHECKERS)/bin/airflow
	infra/check.sh $(CHECKERS)

bench: test-paper tools
	$(BIN)/python benchmarks/diagrams.py
	$(BIN)/python benchmarks/wikipedia.py
	$(BIN)/python benchmarks/word_vectors.py
	$(BIN)/python benchmarks/counting.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/matrices.py
	$(BIN)/python benchmarks/study.py
	$(BIN)/python benchmarks/embedding.py
	$(BIN)/python benchmarks/encoding.py
	$(BIN)/python benchmarks/tokenizing.py
	$(BIN)/python benchmarks/corpus_embedding.py speed
	$(BIN)/python benchmarks/corpus_embedding.py updates
	$(BIN)/python benchmarks/embedding_scale.py
	LEXLOOM_TOOLS=$(abspath $(TOOLS)) $(BIN)/python benchmarks/sync.py
	$(BIN)/python benchmarks/actor_throughput.py
	$(BIN)/python benchmarks/bayes.py
	$(BIN)/python benchmarks/tsetlin_speed.py
	$(BIN)/python benchmarks/tsetlin_accuracy.py
	$(BIN)/python benchmarks/tsetlin_words.py
	$(BIN)/python benchmarks/topics_reuters.py
	$(BIN)/python benchmarks/poems.py
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/functions.py
	$(BIN)/python benchmarks/nightly_runs.py
	$(BIN)/python benchmarks/rolling_runs.py
	$(BIN)/python benchmarks/text_vectors.py scifact reuters enwiki sts speed typos
	$(BIN)/python benchmarks/evaluations.py scifact
	$(BIN)/python benchmarks/evaluations.py error-rates
	$(BIN)/python benchmarks/chunking.py
	$(BIN)/python benchmarks/search.py first
	$(BIN)/python benchmarks/search.py repeated
	$(BIN)/python benchmarks/serving.py
	$(BIN)/python benchmarks/mpo_speed.py
	$(BIN)/python benchmarks/mpo_rank.py
	$(BIN)/python benchmarks/mpo_grammar.py
	$(BIN)/python benchmarks/mpo_scale.py
	$(BIN)/python benchmarks/mpo_graphs.py
	$(BIN)/python benchmarks/mpo_claims.py

# Rewrites the pins from what is installed. A build's local suffix, as in torch's +cpu, is dropped.
pin:
	$(BIN)/python -m pip list --format freeze --exclude lexloom --exclude gensim --exclude pip | sed 's/+.*//' > constraints.txt
