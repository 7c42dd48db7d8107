"""All that a model holds. `walk.py` finds it; `state_dict.py` and `snapshot.py` copy it and put it back."""
