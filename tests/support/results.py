"""Results of kits, as customers would send them."""

from dmlbisect._formats.kit import GpuFinding, KitResult, ModelFinding, write_result

SHA256 = "a" * 64


def finding(verdict="good", **more):
    given = {"model": "net", "model_sha256": SHA256, "onnxruntime": "1.24.4", "directml": "1.15.4"}
    return ModelFinding(verdict=verdict, **given | more)


def result_file(path, *findings, device=1, driver="31.0.1", name="A GPU", models=("net",)):
    gpu = GpuFinding(0, name, 0x1002, device, driver, True, findings)
    write_result(path, KitResult(SHA256, "0.1.0", "Windows 10.0.22631", models, gpus=(gpu,)), "")
    return path
