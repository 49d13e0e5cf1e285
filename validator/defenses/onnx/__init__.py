"""Submitted defenses: reading a stranger's ONNX file, holding it to the limits, and running it in torch."""
