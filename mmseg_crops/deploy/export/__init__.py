"""``model.onnx``: tracing, checking and quantising."""
