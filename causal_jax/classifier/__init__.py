"""Our saved model: its file, its answers, its calibration, and its form in ONNX."""
