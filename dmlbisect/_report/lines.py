"""Writes the Python, C#, C++ and JavaScript code that opens a session with a workaround."""

import json

from .._application.abilities import NODE_TAKES_ENTRIES
from .._application.session_options import LEVELS, SHARED, items_of
from .._util import Version
from .._worker.feeds import IDENTITY
from .._worker.protocol import DIRECTML, Settings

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
        "    buffer = on_gpu(cache)",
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
    "JavaScript": ["// onnxruntime-node can't bind a past and its present to one buffer."],
}
_ON_FIRST_GPU = [
    "def on_gpu(array):",
    '    return ort.OrtValue.ortvalue_from_numpy(array, "dml", 0)',
]
_ON_OTHER_GPU = [
    "# ortvalue_from_numpy always takes the first GPU, so an Identity model makes the copy.",
    f'identity = "{IDENTITY}"',
    "copiers = {",
    '    name: ort.InferenceSession(bytes.fromhex(identity.replace("??", code)), None, providers)',
    '    for name, code in (("float32", "01"), ("float16", "0a"))',
    "}",
    "def on_gpu(array):",
    "    copy = copiers[array.dtype.name].io_binding()",
    '    copy.bind_cpu_input("x", array)',
    '    copy.bind_output("y", "dml")',
    "    copiers[array.dtype.name].run_with_iobinding(copy)",
    "    return copy.get_outputs()[0]",
]
_ONE_LOCK = "One lock for all sessions and threads. Hold it while you make a session, too."
_LOCKING = {
    "Python": [
        "import threading",
        f"# {_ONE_LOCK}",
        "lock = threading.Lock()",
        "def run(session, *arguments):",
        "    with lock:",
        "        return session.run(*arguments)",
    ],
    "C#": [
        f"// {_ONE_LOCK}",
        "var gpu = new object();",
        "T Locked<T>(Func<T> run) { lock (gpu) { return run(); } }",
    ],
    "C++": [
        f"// {_ONE_LOCK}",
        "static std::mutex gpu;",
        "auto locked = [](auto run) { std::lock_guard<std::mutex> hold(gpu); return run(); };",
    ],
    "JavaScript": [
        "// One queue for all sessions, so that no two runs overlap.",
        "let last = Promise.resolve();",
        "const run = (session, feeds) =>",
        "  (last = last.catch(() => {}).then(() => session.run(feeds)));",
    ],
}
_JAVASCRIPT_LEVELS = {**{level: name for name, level in LEVELS.items()}, LEVELS["off"]: "disabled"}


def lines_for(settings: Settings, adapter: int, model: str, runtime: str) -> dict[str, str]:
    """Return the code for each language. It must set the options before it adds the provider."""
    path, backend, given = _quoted(model), settings["backend"], settings["provider"]
    version, on_directml = Version.parse(runtime), backend == DIRECTML
    if settings["optimisation"] == LEVELS["layout"] and version < _HAS_LAYOUT:
        settings = settings | {"optimisation": None}
    provider = {"device_id": str(adapter), **given} if on_directml or adapter else {}
    pairs = ", ".join(f"{{{_quoted(key)}, {_quoted(value)}}}" for key, value in provider.items())
    items = [item for item in items_of(settings) if item[0].lines]
    in_python, in_csharp, in_cpp, in_javascript = (
        [_filled(option.lines[n], key, value) for option, key, value in items if option.lines[n:]]
        for n in range(4)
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
    javascript = [
        f'const options = {{ executionProviders: [{{ name: "dml", deviceId: {adapter} }}] }};',
        "options.enableMemPattern = false;",
        *in_javascript,
        f"const session = await ort.InferenceSession.create({path}, options);",
    ]
    code = {"Python": python}
    code |= {"C#": csharp, "C++": cpp, "JavaScript": javascript} if on_directml else {}
    for language in code if settings.get("lock") else ():
        code[language] += _LOCKING[language]
    if settings.get("buffers") == SHARED:
        python += _ON_OTHER_GPU if adapter else _ON_FIRST_GPU
        code = {language: lines + _SHARING[language] for language, lines in code.items()}
    for language, first in _TAKES_OPTIONS.items():
        if on_directml and given and version < first:
            code[language] = [f"// In {language}, DirectML's options need onnxruntime {first}."]
    if on_directml and given:
        code["JavaScript"] = ["// onnxruntime-node gives DirectML no option but the GPU."]
    elif on_directml and settings["config"] and version < NODE_TAKES_ENTRIES:
        code["JavaScript"].insert(0, "// onnxruntime-node takes session entries only from 1.21 on.")
    return {language: "\n".join(lines) for language, lines in code.items()}


def _filled(line: str, key: str, value: object) -> str:
    spelt = _quoted(_JAVASCRIPT_LEVELS.get(str(value)))
    return line.format(key=_quoted(key), value=_quoted(value), bare=value, spelt=spelt)


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
