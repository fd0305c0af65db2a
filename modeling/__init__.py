"""The network, its heads, and its weights in and out.

Read from the top down: language_model, backbone, streams, block, attention. Compiler workarounds are in kernels.

Shapes are batch first, and each letter has one meaning:
B batch, T tokens, M memory, K = M + T keys, R reused tokens, P targets, Q queries, S relative distances,
D model, N heads, H head size, F feed-forward, V vocabulary, L layers, C candidate answer starts.
"""

from xlnet.arrays import Tensor

__all__ = ["Tensor"]
