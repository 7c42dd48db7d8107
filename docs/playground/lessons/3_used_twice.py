# A value that is used twice
#
# h reaches y along more than one path,
# so its gradient is the sum over the paths.
import tinygrad_edu as tg
from tinygrad_edu import Value

x = Value(2)
h = 3 * x
square = h * h
y = square + h

tg.explain(y, names=locals())
