"""What runs a network. This list loads no library, since ``--help`` shows it."""

#: The backends that run an ONNX file on the CPU: the name for ``--backend``, and the class in this folder.
#: Each is built as ``Backend(file, precision, tiles)``. The first is the default.
ONNX_BACKENDS = {
    "openvino": "openvino_backend:OpenVinoBackend",
}
BACKENDS = ("auto", *ONNX_BACKENDS, "torch")
