# A single neuron
#
# Press Next to go forward through the
# computation, and then back by the chain
# rule. Then change a number, and Run.
import tinygrad_edu as tg
from tinygrad_edu import Value

x = Value(2, "x", requires_grad=False)
w = Value(-0.75, "w")
b = Value(2, "b")

a = (w * x + b).sigmoid()
L = (a - 1) ** 2  # we want a to be 1

tg.explain(L)
