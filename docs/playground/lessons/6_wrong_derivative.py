# A wrong derivative
#
# An op is a function and its rule. This rule has a
# slip. Read the report, mend the rule, and run again.
import numpy as np

from tinygrad_edu import Op
from tinygrad_edu.testing import gradcheck


def rule(g, out, x):
    return g * np.sin(x)


cosine = Op("cosine", np.cos, rule)
print(gradcheck(cosine, 0.7))
