"""What keeps the engine safe, quick and polite. A first reading can skip all of it.

The other floors of the package reach inside a Value through `access.py`, and in no other way.
"""
