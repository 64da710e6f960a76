# `make env` builds .venv from this file. By hand, in this directory:
#   micromamba create --name fasbook --file environment.yml
name: fasbook
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - nodejs=26
  # pymrmr ships as C++ source and builds only with these present.
  - cxx-compiler
  - cython
  - numpy
  - pip<25.3
  - setuptools
  - wheel
  # pyproject.toml holds the versions, and the other libraries.
  - pip:
      - jupyterlab
      - jupytext
      - papermill
      - torch
      - torchvision
      - scikit-learn
      - scikit-image
      - opencv-contrib-python-headless
      - seaborn
      - pymrmr
      - --editable .[lab,cluster,dev]
