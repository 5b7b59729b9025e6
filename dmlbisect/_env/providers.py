"""List the execution providers that can be compared with the CPU, and their packages."""

from dataclasses import dataclass, replace

from .._util import InputError, Version, listed
from .history import is_windowsml, series_of

_OWN_MAJOR_VERSIONS = {"cufft": 12, "curand": 10}


@dataclass(frozen=True)
class Provider:
    key: str  # the value of --provider
    name: str
    backend: str  # onnxruntime's name for the provider
    package: str

    def at(self, onnxruntime: Version) -> "Provider":
        """Return the provider with the package that has this release."""
        return WINDOWSML if self is DIRECTML and is_windowsml(onnxruntime) else self

    def libraries(self, onnxruntime: Version) -> list[str]:
        """Return the wheels that this release needs but does not declare as dependencies."""
        if self.key != "cuda":
            return []
        series = onnxruntime.numbers[:2]
        cuda, cudnn = (11, 8) if series < (1, 19) else (12, 9) if series < (1, 27) else (13, 9)
        parts = ["cuda-runtime", "cuda-nvrtc", "cublas", "cufft", "curand"]
        parts += ["nvjitlink"] if cuda > 11 else []
        # From CUDA 13 on the names have no suffix, and two libraries are numbered on their own.
        names = [
            f"nvidia-{p}-cu{cuda}"
            if cuda < 13
            else f"nvidia-{p}=={_OWN_MAJOR_VERSIONS.get(p, cuda)}.*"
            for p in parts
        ]
        return [*names, f"nvidia-cudnn-cu{cuda}=={cudnn}.*"]


DIRECTML = Provider("directml", "DirectML", "DmlExecutionProvider", "onnxruntime-directml")
WINDOWSML = replace(DIRECTML, package="onnxruntime-windowsml")
CPU = Provider("cpu", "the CPU provider", "CPUExecutionProvider", "onnxruntime")
CUDA = Provider("cuda", "CUDA", "CUDAExecutionProvider", "onnxruntime-gpu")
OPENVINO = Provider("openvino", "OpenVINO", "OpenVINOExecutionProvider", "onnxruntime-openvino")
PROVIDERS = {provider.key: provider for provider in (DIRECTML, CUDA, OPENVINO, CPU)}


def provider_named(text: str | None) -> Provider:
    short = (text or DIRECTML.key).lower().removesuffix("executionprovider")
    if provider := PROVIDERS.get("directml" if short == "dml" else short):
        return provider
    raise InputError(f"--provider {text!r} is unknown.\nChoose {listed(PROVIDERS, 'or')}.")


def install_line(wheel: Version, provider: Provider = DIRECTML) -> str:
    """Return a line for any shell. Wheels before 1.19 need NumPy 1, and most don't say so."""
    if provider.at(wheel) is WINDOWSML:
        return f'pip install "{WINDOWSML.package}=={wheel}.*"'
    numpy = ' "numpy<2"' if wheel < Version.parse("1.19") else ""
    return f"pip install {provider.package}=={wheel}{numpy}"


def how_to_move(wheel: Version, *, native: bool) -> str:
    """Tell a Python environment, or else a C# or C++ application, how to get this release."""
    if native:
        return f"In your project, take the NuGet package Microsoft.ML.OnnxRuntime.DirectML {wheel}."
    python = series_of(wheel).pythons[-1]
    return f"On Python 3.{python} or older, run: {install_line(wheel)}"


def move_lines(old: Version, new: Version, provider: Provider = DIRECTML) -> list[str]:
    """Return the lines that replace one release with another. Two packages share their files."""
    package = provider.at(old).package
    removal = [f"pip uninstall -y {package}"] if package != provider.at(new).package else []
    return [*removal, install_line(new, provider)]
