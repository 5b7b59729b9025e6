"""What users are told of Microsoft's terms before DirectML runs through Wine."""

NUGET_TERMS = (
    "Microsoft's terms for DirectML's NuGet package allow its use only on Windows and Xbox, and "
    "DirectML runs through Wine here."
)
WINE_TERMS = (
    f"{NUGET_TERMS} So the DLLs come from Microsoft's wheels unless you name another source. The "
    "onnxruntime-directml wheel declares the MIT licence, and has no other terms for its DLL. We "
    "don't know whether the package's terms reach that copy."
)
