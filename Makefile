# make book   run the book:            make book DATA=path PRESET=paper OUT=directory
# make site   publish the last run:    make site OUT=directory THEME=directory
# make lab    open JupyterLab
# make test   run the tests
# make env    build .venv, as each of the others does when it must

# Empty here, so that a variable of the same name in the shell's environment does not count.
export DATA =
export PRESET =
export OUT =
export THEME =

# What builds .venv: micromamba, mamba, conda, or pip for Python's own venv.
FASBOOK_VENV ?= $(if $(wildcard .venv/pyvenv.cfg),pip,$(shell \
	command -v micromamba || command -v mamba || command -v conda \
	|| echo "$${MAMBA_EXE:-$${CONDA_EXE:-pip}}"))
PYTHON ?= python$(shell cat .python-version)

# In place of activating the environment.
export PATH := $(CURDIR)/.venv/bin:$(PATH)
export JUPYTER_PREFER_ENV_PATH = 1

NO_PYMRMR = echo "Continuing without pymrmr. Chapter 3 will skip its comparison."

.PHONY: book site lab test env

book: env
	.venv/bin/fasbook run $${DATA:+--data "$$DATA"} $${PRESET:+--preset "$$PRESET"} $${OUT:+--out "$$OUT"}

site: env
	@record=$$(ls -t runs/*/run.json 2>/dev/null | head -n 1); run=$${OUT:-$${record%/run.json}}; \
	test -n "$$run" || { echo "There is no run in runs/. Run 'make book', or name one with OUT=." >&2; exit 1; }; \
	.venv/bin/fasbook site "$$run" $${THEME:+--theme "$$THEME"}

lab: env
	.venv/bin/jupyter lab

test: env
	.venv/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadgroup --no-loadscope-reorder

env: .venv/.installed

# An environment that exists is updated in place, never deleted.
.venv/.created: environment.yml
ifeq ($(FASBOOK_VENV),pip)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "fasbook needs Python 3.14. Name one with PYTHON=.")'
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
else
	@# The pip section comes last. If only that failed, the next rule installs all but pymrmr.
	CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$(FASBOOK_VENV)" env \
		$(if $(wildcard .venv/conda-meta/python-3*),update,create) --prefix "$(CURDIR)/.venv" --file environment.yml \
		|| { test -x .venv/bin/pip && $(NO_PYMRMR); }
endif
	touch $@

.venv/.installed: pyproject.toml .venv/.created
	.venv/bin/python -m pip install --editable ".[lab,cluster,dev]"
	touch $@
