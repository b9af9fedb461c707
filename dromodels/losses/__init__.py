"""The losses. `loss.py` says what each must answer, and `public.py` has those that users write."""
