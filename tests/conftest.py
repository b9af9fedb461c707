import os

from hypothesis import settings

# Test workers run side by side, so each keeps to one thread.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Without this, scikit-learn skips one of its estimator checks.
os.environ.setdefault("SCIPY_ARRAY_API", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
