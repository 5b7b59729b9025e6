"""The known fault that lies in how a program uses its sessions, and in no model."""

ID = "released-session"
SENTENCE = (
    "From onnxruntime 1.18 on, releasing the newest session in Python can crash the next run of an "
    "older one."
)
CURE = "Before you release a session, make one more of any small model, and keep it."
FACTS = {"id": ID, "effect": "crash", "owner": "onnxruntime", "why": SENTENCE, "cure": CURE}
