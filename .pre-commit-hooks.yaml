- id: dmlbisect-scan
  name: dmlbisect scan
  description: Refuse an ONNX model that is certain to meet a known fault of DirectML.
  entry: dmlbisect scan
  language: python
  files: (?i)\.onnx$
  require_serial: true
