"""All that a model holds. `walk.py` finds it; `state_dict.py` and `snapshot.py` copy it and put it back."""

from .kinds import ABSENT, Kind, entries, is_mapping, kind_of, package
from .snapshot import Snapshot, left_as_found
from .walk import Place, modules, parameters, walk
