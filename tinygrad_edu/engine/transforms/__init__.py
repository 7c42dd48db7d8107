"""Functions of functions, as in JAX. `derivatives.py` has `grad` and its kin, which rest on `linearize.py`."""
