# Shortcuts around CMake. Plain `make` only builds; the other targets first install the packages that they lack.
#
#   PRESET=ci|sanitize   a preset of CMakePresets.json
#   VENV=/some/venv      use that Python environment as it is, and make none

PRESET ?= release
BUILD := $(if $(filter sanitize,$(PRESET)),build-sanitize,build)
VENV ?= build/venv
requirements = $(if $(filter build/venv,$(VENV)),$(VENV)/$(1).installed)

BUILD_PACKAGES := g++ cmake ninja-build libcli11-dev libdnnl-dev libexif-dev libfmt-dev libgmock-dev libgtest-dev \
                  libhwy-dev libjpeg-dev libpng-dev libprotozero-dev libwebp-dev libxxhash-dev nlohmann-json3-dev
CXX_FILES = $(shell find cli examples include src tests -name '*.cpp' -o -name '*.h' -o -name '*.cuh')
PYTEST = TENON=$(BUILD)/bin/tenon $(VENV)/bin/python -m pytest -q -rfE

.PHONY: all configure packages demo test test-models lint format bundle clean
.NOTPARALLEL:

all: configure
	cmake --build $(BUILD) --target tenon_cli

configure:
	cmake --preset $(PRESET)

packages:
	@scripts/install-packages.sh $(BUILD_PACKAGES)

demo: packages all
	cmake --build $(BUILD) --target digits_demo
	$(BUILD)/bin/tenon visual-build --onnxDir examples/digits --engineDir $(BUILD)/digits
	$(BUILD)/bin/tenon embed --engineDir $(BUILD)/digits examples/digits/images/*.png -o $(BUILD)/digits/logits.npy
	$(BUILD)/bin/digits_demo $(BUILD)/digits/logits.npy examples/digits/images/*.png

test: packages configure $(call requirements,tests)
	cmake --build $(BUILD)
	ctest --preset $(PRESET)
	$(PYTEST) tests --ignore=tests/models

test-models: packages all $(call requirements,tests) $(call requirements,tests/models)
	$(PYTEST) tests/models

# clang-tidy reads generated headers, so the library is built first.
lint: packages all $(call requirements,tests)
	@scripts/install-packages.sh clang-format clang-tidy
	@clang-format --dry-run --Werror $(CXX_FILES)
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	run-clang-tidy -quiet -p $(BUILD) '^$(CURDIR)/(cli|examples|src|tests)/'

format: $(call requirements,tests)
	@clang-format -i $(CXX_FILES)
	$(VENV)/bin/ruff format

bundle: packages configure
	cmake --build $(BUILD)
	scripts/bundle.sh

clean:
	rm -rf build build-sanitize

build/venv/%.installed: %/requirements.txt
	@scripts/install-packages.sh python3-venv
	python3 -m venv build/venv
	build/venv/bin/python -m pip install --quiet --requirement $<
	@mkdir -p $(@D) && touch $@
