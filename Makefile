# Each target makes the environment that it needs in .venv, from Python 3.11 or newer, with the
# tested versions of constraints.txt.
PYTHON ?= python3
VENV ?= .venv
RESULTS ?= results
# A folder of real data, laid out as in docs/reproduce.md. Without it, phantoms are used.
DATA ?=

BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
INSTALL := "$(BIN)/python" -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint constraints test-slurm reproduce-shape reproduce-tissue bench reference atlas samples pictures
.DELETE_ON_ERROR:

demo: $(VENV)/.installed
	sh configs/demo.sh data-samples "$(RESULTS)/demo"

test: $(VENV)/.installed-test
	OPENBLAS_NUM_THREADS=1 "$(BIN)/python" -m pytest -q -n auto

lint: $(VENV)/.installed-lint
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"

# One set of versions for every Python from 3.11, each the newest that serves them all.
constraints: $(VENV)/uv/.installed
	"$(VENV)/uv/bin/uv" pip compile pyproject.toml --all-extras --upgrade --quiet --universal \
		--python-version 3.11 --fork-strategy fewest --no-annotate \
		--custom-compile-command "make constraints" --output-file constraints.txt

$(VENV)/uv/.installed:
	$(PYTHON) -m venv "$(@D)"
	"$(@D)/bin/python" -m pip install --quiet uv
	touch $@

test-slurm: $(VENV)/.installed-test
	tests/slurm/run.sh

reproduce-shape reproduce-tissue: reproduce-%: $(VENV)/.installed
	$(MAKE) -f configs/reproduce/$*.mk ANAMODE=anamode PYTHON=python DATA="$(DATA)" \
		OUT="$(RESULTS)/$@$(if $(DATA),-data)"

# CASES is a regular expression that picks cases by name, and SKIP one for peers not to run.
bench: $(VENV)/.installed-bench $(VENV)/ants/.installed $(VENV)/samseg/.installed
	ANAMODE_DATA="$(or $(DATA),$(ANAMODE_DATA))" "$(BIN)/python" benchmarks/run.py '$(value CASES)' \
		-o "$(RESULTS)/bench" --skip-peers '$(value SKIP)' \
		--ants-python "$(abspath $(VENV))/ants/bin/python" \
		--samseg-python "$(abspath $(VENV))/samseg/bin/python"

# antspyx needs an older NumPy and SciPy, so it lives apart.
$(VENV)/ants/.installed: | $(VENV)/.installed
	$(PYTHON) -m venv "$(@D)"
	"$(@D)/bin/python" -m pip install --quiet antspyx
	touch $@

reference: $(VENV)/.installed
	"$(BIN)/python" docs/make_reference.py > docs/commands.md
	"$(BIN)/python" docs/make_api_reference.py > docs/api-reference.md

# SAMSEG needs an older NumPy. It is the source of the atlas, and a peer in the benchmarks.
$(VENV)/samseg/.installed: | $(VENV)/.installed
	$(PYTHON) -m venv "$(@D)"
	"$(@D)/bin/python" -m pip install --quiet samseg==0.4a0
	touch $@

# nilearn's wheel holds the MNI template.
atlas: $(VENV)/.installed $(VENV)/samseg/.installed
	"$(VENV)/samseg/bin/python" configs/atlas/make_atlas.py core/tissue/atlas/head.npz
	"$(BIN)/python" -m pip install --quiet --no-deps --upgrade --target "$(VENV)/nilearn" nilearn==0.14.1
	"$(BIN)/python" configs/atlas/make_mni.py "$(VENV)/nilearn/nilearn" core/tissue/mni/template.npz

samples: $(VENV)/.installed
	sh data-samples/remake.sh data-samples

pictures: $(VENV)/.installed
	sh docs/make_pictures.sh docs

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv "$(VENV)"
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(INSTALL) --editable ".[$*]"
	touch $@
