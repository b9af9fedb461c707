"""Benchmarks and experiments. Each runs on one thread, which must be set before NumPy is imported."""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", RAYON_NUM_THREADS="1")
