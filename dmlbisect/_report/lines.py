"""Writes the Python, C# and C++ code that opens a session with a workaround."""

import json

from .._trial.worker.protocol import DIRECTML, Settings
from .._util.version import Version

_APPEND = "OrtSessionOptionsAppendExecutionProvider_DML"
# Up to 1.17.3, C#'s AppendExecutionProvider throws NotSupportedException for "DML".
_CSHARP_TAKES_OPTIONS = Version.parse("1.18")


def lines_for(settings: Settings, adapter: int, model: str, runtime: str) -> dict[str, str]:
    """Return the code for each language. It must set the options before it adds the provider."""
    path, level = _quoted(model), settings.optimisation
    on_directml = settings.backend == DIRECTML
    provider = {"device_id": str(adapter), **settings.provider} if on_directml or adapter else {}
    entries = [f"{_quoted(key)}, {_quoted(value)}" for key, value in settings.config.items()]
    sizes = [f"{_quoted(name)}, {size}" for name, size in settings.free_dims.items()]
    pairs = ", ".join(f"{{{_quoted(key)}, {_quoted(value)}}}" for key, value in provider.items())
    bound = "Run it through IO binding, as before." if settings.io_binding else None
    python = [
        "import onnxruntime as ort",
        "options = ort.SessionOptions()",
        "options.enable_mem_pattern = False" if on_directml else None,
        *(f"options.add_session_config_entry({entry})" for entry in entries),
        *(f"options.add_free_dimension_override_by_name({size})" for size in sizes),
        level and f"options.graph_optimization_level = ort.GraphOptimizationLevel.{level}",
        f'providers = [("{settings.backend}", {json.dumps(provider)})]',
        f"session = ort.InferenceSession({path}, options, providers=providers)",
        bound and f"# {bound}",
    ]
    csharp = [
        "using var options = new SessionOptions { EnableMemoryPattern = false };",
        *(f"options.AddSessionConfigEntry({entry});" for entry in entries),
        *(f"options.AddFreeDimensionOverrideByName({size});" for size in sizes),
        level and f"options.GraphOptimizationLevel = GraphOptimizationLevel.{level};",
        f'options.AppendExecutionProvider("DML", new Dictionary<string, string> {{ {pairs} }});'
        if settings.provider
        else f"options.AppendExecutionProvider_DML({adapter});",
        f"using var session = new InferenceSession({path}, options);",
        bound and f"// {bound}",
    ]
    if settings.provider and Version.parse(runtime) < _CSHARP_TAKES_OPTIONS:
        csharp = [f"// The C# package of onnxruntime {runtime} can't give DirectML an option."]
    cpp = [
        "Ort::SessionOptions options;",
        "options.DisableMemPattern();",
        *(f"options.AddConfigEntry({entry});" for entry in entries),
        *(
            f"Ort::ThrowOnError(Ort::GetApi().AddFreeDimensionOverrideByName(options, {size}));"
            for size in sizes
        ),
        level and f"options.SetGraphOptimizationLevel({level});",
        f'options.AppendExecutionProvider("DML", {{{pairs}}});'
        if settings.provider
        else f"Ort::ThrowOnError({_APPEND}(options, {adapter}));",
        f"Ort::Session session(env, L{path}, options);",
        bound and f"// {bound}",
    ]
    return {
        language: "\n".join(filter(None, lines))
        for language, lines in (("Python", python), ("C#", csharp), ("C++", cpp))
        if on_directml or language == "Python"
    }


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
