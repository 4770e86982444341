"""ONNX models, their fitted parameters, and the fusion of their outputs."""
