"""The JAX engine: a mesh of devices, `jax.grad` and `jax.jit`. It takes NumPy batches, and needs no TensorFlow."""
