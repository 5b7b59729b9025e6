"""Writes the Python, C# and C++ code that opens a session with a workaround."""

import json

from .._trial.session_options import LEVELS, SHARED, items_of
from .._trial.worker.protocol import DIRECTML, Settings
from .._util import Version

_APPEND = "OrtSessionOptionsAppendExecutionProvider_DML"
# The first onnxruntime whose AppendExecutionProvider takes "DML", and so takes options for it.
_TAKES_OPTIONS = {"C#": Version.parse("1.18"), "C++": Version.parse("1.17")}
_HAS_LAYOUT = Version.parse("1.23")  # Before it, the default level does the same.
_EACH = "For each past input and its present output, with room for the longest sequence:"
_SHARING = {
    "Python": [
        "binding = session.io_binding()",
        f"# {_EACH}",
        "def share(past, present, cache):",
        '    buffer = ort.OrtValue.ortvalue_from_numpy(cache, "dml", ADAPTER)',
        "    binding.bind_ortvalue_input(past, buffer)",
        "    binding.bind_ortvalue_output(present, buffer)",
    ],
    "C#": [
        "using var binding = session.CreateIoBinding();",
        f"// {_EACH}",
        "void Share(string past, string present, OrtValue onGpu)",
        "{ binding.BindInput(past, onGpu); binding.BindOutput(present, onGpu); }",
    ],
    "C++": [
        "Ort::IoBinding binding(session);",
        f"// {_EACH}",
        "auto share = [&](const char* past, const char* present, const Ort::Value& on_gpu)",
        "{ binding.BindInput(past, on_gpu); binding.BindOutput(present, on_gpu); };",
    ],
}


def lines_for(settings: Settings, adapter: int, model: str, runtime: str) -> dict[str, str]:
    """Return the code for each language. It must set the options before it adds the provider."""
    path, backend, given = _quoted(model), settings["backend"], settings["provider"]
    version, on_directml = Version.parse(runtime), backend == DIRECTML
    if settings["optimisation"] == LEVELS["layout"] and version < _HAS_LAYOUT:
        settings = settings | {"optimisation": None}
    provider = {"device_id": str(adapter), **given} if on_directml or adapter else {}
    pairs = ", ".join(f"{{{_quoted(key)}, {_quoted(value)}}}" for key, value in provider.items())
    items = [item for item in items_of(settings) if item[0].lines]
    in_python, in_csharp, in_cpp = (
        [o.lines[n].format(key=_quoted(k), value=_quoted(v), bare=v) for o, k, v in items]
        for n in range(3)
    )
    python = [
        "import onnxruntime as ort",
        "options = ort.SessionOptions()",
        *(["options.enable_mem_pattern = False"] if on_directml else []),
        *in_python,
        f'providers = [("{backend}", {json.dumps(provider)})]',
        f"session = ort.InferenceSession({path}, options, providers=providers)",
    ]
    csharp = [
        "using var options = new SessionOptions { EnableMemoryPattern = false };",
        *in_csharp,
        f'options.AppendExecutionProvider("DML", new Dictionary<string, string> {{ {pairs} }});'
        if given
        else f"options.AppendExecutionProvider_DML({adapter});",
        f"using var session = new InferenceSession({path}, options);",
    ]
    cpp = [
        "Ort::SessionOptions options;",
        "options.DisableMemPattern();",
        *in_cpp,
        f'options.AppendExecutionProvider("DML", {{{pairs}}});'
        if given
        else f"Ort::ThrowOnError({_APPEND}(options, {adapter}));",
        f"Ort::Session session(env, L{path}, options);",
    ]
    code = {"Python": python, "C#": csharp, "C++": cpp} if on_directml else {"Python": python}
    for language in code if settings.get("buffers") == SHARED else ():
        code[language] += [line.replace("ADAPTER", str(adapter)) for line in _SHARING[language]]
    for language, first in _TAKES_OPTIONS.items():
        if on_directml and given and version < first:
            code[language] = [f"// In {language}, DirectML's options need onnxruntime {first}."]
    return {language: "\n".join(lines) for language, lines in code.items()}


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
