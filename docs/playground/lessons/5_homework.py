# A homework sheet
#
# Work out each gradient on paper, type it in, and
# press Check. For a new sheet, change the formula.
import tinygrad_edu as tg
from tinygrad_edu import Value

a, b = Value(2), Value(-3)
c = a * b
d = c + a
L = d**2

explanation = tg.explain(L, names=locals())
explanation.worksheet()

# Answers can be marked in code too:
# print(explanation.check({"d": -8, "a": 24}))
