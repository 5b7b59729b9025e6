"""Writes the Python, C# and C++ code that opens a session with a workaround."""

import json

from .._trial.worker.protocol import DIRECTML, Settings

_APPEND = "OrtSessionOptionsAppendExecutionProvider_DML"


def lines_for(settings: Settings, adapter: int, model: str) -> dict[str, str]:
    """Return the code for each language. It must set the options before it adds the provider."""
    path, level = json.dumps(model, ensure_ascii=False), settings.optimisation
    on_directml = settings.backend == DIRECTML
    provider = {"device_id": str(adapter), **settings.provider} if on_directml or adapter else {}
    entries = [f'"{key}", "{value}"' for key, value in settings.config.items()]
    pairs = ", ".join(f'{{"{key}", "{value}"}}' for key, value in provider.items())
    python = [
        "import onnxruntime as ort",
        "options = ort.SessionOptions()",
        "options.enable_mem_pattern = False" if on_directml else None,
        *(f"options.add_session_config_entry({entry})" for entry in entries),
        level and f"options.graph_optimization_level = ort.GraphOptimizationLevel.{level}",
        f'providers = [("{settings.backend}", {json.dumps(provider)})]',
        f"session = ort.InferenceSession({path}, options, providers=providers)",
    ]
    csharp = [
        "using var options = new SessionOptions { EnableMemoryPattern = false };",
        *(f"options.AddSessionConfigEntry({entry});" for entry in entries),
        level and f"options.GraphOptimizationLevel = GraphOptimizationLevel.{level};",
        f'options.AppendExecutionProvider("DML", new Dictionary<string, string> {{ {pairs} }});'
        if settings.provider
        else f"options.AppendExecutionProvider_DML({adapter});",
        f"using var session = new InferenceSession({path}, options);",
    ]
    cpp = [
        "Ort::SessionOptions options;",
        "options.DisableMemPattern();",
        *(f"options.AddConfigEntry({entry});" for entry in entries),
        level and f"options.SetGraphOptimizationLevel({level});",
        f'options.AppendExecutionProvider("DML", {{{pairs}}});'
        if settings.provider
        else f"Ort::ThrowOnError({_APPEND}(options, {adapter}));",
        f"Ort::Session session(env, L{path}, options);",
    ]
    return {
        language: "\n".join(filter(None, lines))
        for language, lines in (("Python", python), ("C#", csharp), ("C++", cpp))
        if on_directml or language == "Python"
    }
