"""The embedding lookup, and the norm of its gradient as the 2019 release measures it for clipping.

The release takes each looked-up row as a gradient of its own, before those of equal tokens are summed. A dense
gradient has lost that, so the lookup hands its squared norm back as the gradient of a scalar, the probe.
"""

from keras import ops

from xlnet.modeling import Tensor
from xlnet.modeling.kernels.matmuls import with_saved_gradient
from xlnet.scopes import Scope, Scoped

_PROBE = Scoped()


def lookup(table: Tensor, ids: Tensor) -> Tensor:
    """Returns `table[ids]`."""
    rows, probe = ops.take(table, ids, axis=0), _PROBE.get()
    if probe is None:
        return rows
    measured = with_saved_gradient(
        lambda rows, probe: (ops.copy(rows), ()), lambda upstream: (upstream, ops.sum(ops.square(upstream)))
    )
    return measured(rows, probe)


def measuring_lookups(probe: Tensor) -> Scope:
    """Gives `probe`, as its gradient, the squared norm of the gradients of the rows looked up in the block."""
    return _PROBE.set_to(probe)
