"""Install a Windows Python from conda-forge. windows_python.py runs this file as a script."""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path


async def install(version: str, target: str) -> None:
    import rattler

    with tempfile.TemporaryDirectory(dir=target) as downloads:
        gateway = rattler.Gateway(cache_dir=Path(downloads, "index"))
        records = await rattler.solve(
            ["conda-forge"], [f"python={version}"], gateway, platforms=["win-64", "noarch"]
        )
        cache, platform = Path(downloads, "packages"), rattler.Subdir("win-64")
        await rattler.install(records, target, cache, platform=platform, show_progress=False)
        for texts in cache.glob("*/info/licenses"):
            shutil.copytree(texts, Path(target, "licences", texts.parents[1].name))


if __name__ == "__main__":
    library, version, target = sys.argv[1:]
    sys.path.insert(0, library)
    try:
        asyncio.run(install(version, target))
    except Exception as error:  # rattler's errors share no base class
        sys.exit(str(error))
