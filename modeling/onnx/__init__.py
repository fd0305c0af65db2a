"""The forward pass once more, as an ONNX graph. tests/inference/test_onnx.py holds it to the Keras model.

It is written out because a converted graph is slower on all but short texts (benchmarks/inference/converter.py).
"""
