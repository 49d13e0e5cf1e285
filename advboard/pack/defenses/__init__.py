"""Packing a defense from an ONNX file or a torch model."""
