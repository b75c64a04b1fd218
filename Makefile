# `make demo` and `make test` install what they need into .venv, build/ and install/.
# They use the sourced ROS 2. If none is sourced, they install one from PyPI wheels.
BIN := .venv/bin
WITH_ROS := $(CURDIR)/tools/with-ros
COLCON := $(WITH_ROS) python -m colcon build --cmake-args -DCMAKE_BUILD_TYPE=Release -Wno-dev
# pip or uv. uv is faster, but ignores pip's settings and the system's packages.
INSTALLER ?= pip

ifdef ROS_DISTRO
PYTHON ?= python3
# Keep the system's torch (on a Jetson), and the major version of NumPy that ROS was built against.
VENV_OPTIONS := --system-site-packages
REQUIREMENTS = '.[dev,ply,ros]' "numpy==$$($(PYTHON) -c 'import numpy; print(numpy.__version__[0])').*"
else
# rclpy and Open3D have no wheels for a later Python.
PYTHON ?= $(or $(shell command -v python$(file < .python-version)),python3)
REQUIREMENTS := '.[dev,ply]'
# jazzy or kilted
WHEELS_DISTRO ?= jazzy
ROS_WHEELS := .venv/ros/.installed
WHEEL_PACKAGES := tools/wheels/tf2_msgs
OPTIONAL_PACKAGES := $(addprefix tools/wheels/,hri_msgs people_msgs vision_msgs)
endif

.PHONY: demo test lint test-core test-ros build build-all models warm-cache venv clean

demo: build
	$(WITH_ROS) python tools/demo.py resource/demo build/demo.png

# The ROS tests have real-time deadlines, so the other jobs run at the lowest priority.
test: venv
	$(MAKE) --jobs 4 --output-sync=target NICE="nice -n 19" test-ros test-core lint

lint: venv
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(NICE) $(BIN)/lint-imports --no-logo
	$(NICE) $(BIN)/mypy

# A sourced ROS provides pytest plugins that are written for an older pytest.
test-core test-ros: export PYTEST_DISABLE_PLUGIN_AUTOLOAD := 1

# One thread per worker: on busy cores, OpenMP's spin-waiting slows torch by a factor of up to 50.
test-core: models warm-cache
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(NICE) $(BIN)/pytest --ignore test/ros \
		-p xdist.plugin --numprocesses 2 --dist loadfile

# In the repository root, the source directory would shadow the generated humannet_ros.msg.
test-ros: build-all models warm-cache
	cd build && ROS_PYTHON_CHECK_FIELDS=1 $(WITH_ROS) python -m pytest ../test/ros

build: venv $(ROS_WHEELS)
	$(COLCON) --base-paths . $(WHEEL_PACKAGES)

# Also builds the message packages of the optional outputs, which the wheels lack.
build-all: build
	$(if $(OPTIONAL_PACKAGES),$(COLCON) --base-paths $(OPTIONAL_PACKAGES))

models: venv
	$(BIN)/humannet download

# Compiles the kernels and the depth networks once, instead of in every test process.
warm-cache: venv
	$(BIN)/humannet run resource/demo --mode depth --device cpu

venv: .venv/.installed

# Ubuntu 22.04's pip cannot build this package; see setup.py.
.venv/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV_OPTIONS) .venv
	$(BIN)/python -m pip install --quiet --upgrade $(INSTALLER)
	$(BIN)/python -m $(subst uv,uv pip,$(INSTALLER)) install --quiet --editable $(REQUIREMENTS)
	touch $@

.venv/ros/.installed: tools/wheels/install tools/wheels/requirements-$(WHEELS_DISTRO).txt | .venv/.installed
	tools/wheels/install .venv .venv/ros $(WHEELS_DISTRO)
	touch $@

clean:
	rm -rf build install log
