PYTHON ?= python3
BIN := .venv/bin
PROTOC_BIN := .venv-protoc/bin
PROTO_OUT ?= .

.PHONY: demo test lint proto proto-drift wheel-check install

demo: install
	$(BIN)/loe demo

test: install
	$(BIN)/pytest -n 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint
	$(BIN)/hadolint Dockerfile

proto: .venv-protoc/installed
	$(PROTOC_BIN)/python -m grpc_tools.protoc -Iproto \
		--plugin=$(PROTOC_BIN)/protoc-gen-mypy \
		--python_out=$(PROTO_OUT) --mypy_out=quiet:$(PROTO_OUT) proto/loe_serve/v1/*.proto
	$(PROTOC_BIN)/python -m grpc_tools.protoc -Iproto --plugin=$(PROTOC_BIN)/protoc-gen-mypy_grpc \
		--grpc_python_out=$(PROTO_OUT) --mypy_grpc_out=quiet:$(PROTO_OUT) proto/loe_serve/v1/decision.proto

proto-drift:
	out=$$(mktemp -d) && trap 'rm -r "$$out"' EXIT && $(MAKE) -s proto PROTO_OUT="$$out" && \
		diff -r -x __init__.py -x __pycache__ "$$out/loe_serve/v1" loe_serve/v1

# Outside the checkout and without the development packages, so that nothing but the wheel is found.
wheel-check:
	out=$$(mktemp -d) && trap 'rm -r "$$out"' EXIT && $(PYTHON) -m venv "$$out/env" && \
		"$$out/env/bin/pip" wheel --quiet --no-deps --wheel-dir "$$out" . && \
		"$$out/env/bin/pip" install --quiet --no-compile -c constraints.txt "$$out"/*.whl && \
		cd "$$out" && PATH="$$out/env/bin:$$PATH" sh "$(CURDIR)/.ci/try-install"

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

# Generated code demands a runtime as new as its generator, so an old generator has its own environment.
.venv-protoc/installed:
	$(PYTHON) -m venv .venv-protoc
	$(PROTOC_BIN)/pip install --quiet grpcio-tools==1.74.0 mypy-protobuf==3.6.0 protobuf==6.33.6
	touch $@
