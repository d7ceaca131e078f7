"""Fetch the programs that the demo and the tests need, into .tools/ and without root.

Usage: python3 scripts/tools.py NAME...

Packages are unpacked, never installed, so no service starts and nothing outside .tools/ changes.
This file uses the standard library alone, because it also sets up the virtual environment.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import venv
import zipfile
from pathlib import Path
from typing import Literal, NamedTuple

PROJECT = Path(__file__).resolve().parent.parent
TOOLS = PROJECT / ".tools"
BIN = TOOLS / "bin"
UNPACKED = TOOLS / "debian"


class Tool(NamedTuple):
    """Programs by name and path, and the package that holds them."""

    package: str
    programs: dict[str, str]
    with_dependencies: bool = False
    registry: Literal["debian", "conda-forge", "npm", "maven"] = "debian"
    beside: str = ""
    """Another conda-forge package, to pin a dependency."""


KNOWN = {
    "prometheus": Tool("prometheus", {"prometheus": "usr/bin/prometheus", "promtool": "usr/bin/promtool"}),
    "alertmanager": Tool(
        "prometheus-alertmanager",
        {"alertmanager": "usr/bin/prometheus-alertmanager", "amtool": "usr/bin/amtool"},
    ),
    "pushgateway": Tool("prometheus-pushgateway", {"pushgateway": "usr/bin/prometheus-pushgateway"}),
    "victoria-metrics": Tool("victoria-metrics", {"victoria-metrics": "usr/bin/victoria-metrics"}),
    "time": Tool("time", {"time": "usr/bin/time"}),
    "rclone": Tool("rclone", {"rclone": "usr/bin/rclone"}),
    "fuse": Tool("fuse3", {"fusermount3": "bin/fusermount3", "fusermount": "bin/fusermount3"}, True),
    "chromium": Tool("chromium", {"chromium": "usr/lib/chromium/chromium"}, True),
    "rclone-current": Tool("rclone", {"rclone-current": "bin/rclone"}, registry="conda-forge"),
    "compose": Tool("docker-compose", {"docker-compose": "bin/docker-compose"}, registry="conda-forge"),
    "docker-client": Tool("docker.io", {"docker": "usr/bin/docker"}),
    "bwa": Tool("bwa", {"bwa": "usr/bin/bwa"}, True),
    "samtools": Tool("samtools", {"samtools": "usr/bin/samtools"}, True),
    "podman": Tool("podman", {"podman": "bin/podman"}, registry="conda-forge"),
    "node": Tool("nodejs", {"node": "bin/node", "npm": "bin/npm"}, registry="conda-forge"),
    "apptainer": Tool("apptainer", {"apptainer": "bin/apptainer"}, registry="conda-forge"),
    "azurite": Tool("azurite@3.35.0", {"azurite-blob": "node_modules/.bin/azurite-blob"}, registry="npm"),
    "maven": Tool("maven", {"mvn": "bin/mvn", "java": "bin/java"}, registry="conda-forge", beside="openjdk=17"),
    # Later releases are not whole on Maven Central. Of those, only the parser can be had.
    "nextflow": Tool("nextflow:24.10.0", {"nextflow": "nextflow"}, registry="maven"),
    "nextflow-old": Tool("nextflow:22.10.7", {"nextflow-old": "nextflow"}, registry="maven"),
    "nextflow-parser": Tool("nf-lang:25.04.0", {"nextflow-parser": "java"}, registry="maven"),
}

POM = """<project>
  <modelVersion>4.0.0</modelVersion><groupId>tools</groupId><artifactId>tools</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>io.nextflow</groupId><artifactId>{name}</artifactId><version>{version}</version></dependency>
    <dependency><groupId>org.apache.ivy</groupId><artifactId>ivy</artifactId><version>2.5.2</version></dependency>
  </dependencies>
</project>
"""
LAUNCHER_RELEASE = "24.10.0"
"""Of Nextflow's shell launcher, which PyPI has. It starts older releases too."""


def say(text: str) -> None:
    print(f"tools: {text}", file=sys.stderr, flush=True)


def apt_get(*arguments: str, cwd: Path) -> None:
    """Run apt-get on package lists of our own, which an ordinary user may write."""
    state = TOOLS / "apt"
    options = [
        f"Dir::State::Lists={state / 'lists'}",
        f"Dir::Cache={state}",
        f"Dir::Cache::Archives={cwd}",
        "Debug::NoLocking=1",
        "APT::Sandbox::User=root",
    ]
    command = ["apt-get", "-qq", *(f"-o{option}" for option in options)]
    if not (state / "updated").exists():
        (state / "lists/partial").mkdir(parents=True, exist_ok=True)
        subprocess.run([*command, "update"], check=True)
        (state / "updated").touch()
    subprocess.run([*command, *arguments], check=True, cwd=cwd)


def unpack_debian(package: str, *, with_dependencies: bool = False) -> None:
    say(f"unpacking the system's package {package} under {UNPACKED.relative_to(PROJECT)}")
    downloads = TOOLS / "downloads"
    shutil.rmtree(downloads, ignore_errors=True)
    (downloads / "partial").mkdir(parents=True)
    if with_dependencies:
        flags = ("--download-only", "--reinstall", "--no-install-recommends", "--yes")
        apt_get("install", *flags, *package.split(), cwd=downloads)
    else:
        apt_get("download", *package.split(), cwd=downloads)
    for archive in downloads.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", archive, UNPACKED], check=True)
    shutil.rmtree(downloads)


def write_launcher(name: str, program: Path, *, with_libraries: bool) -> None:
    launcher = BIN / name
    launcher.unlink(missing_ok=True)
    if name == "alertmanager":
        # Debian's build reads its templates from /usr/share alone, so it gets them there in a namespace.
        bind = 'PATH=$PATH:/usr/bin:/bin; mount --bind "$0" /usr/share && exec "$@"'
        unshare = [shutil.which("unshare") or "unshare", "--map-root-user", "--mount"]
        start = shlex.join([*unshare, "/bin/sh", "-c", bind, str(UNPACKED / "usr/share"), str(program)])
    elif with_libraries:
        folders = [*UNPACKED.glob("**/lib/*-linux-gnu"), *UNPACKED.glob("usr/lib/*-linux-gnu/pulseaudio")]
        start = shlex.join(["/usr/bin/env", f"LD_LIBRARY_PATH={':'.join(map(str, folders))}", str(program)])
    else:
        launcher.symlink_to(os.path.relpath(program, BIN))
        return
    write_script(launcher, start)


def write_script(path: Path, start: str) -> None:
    path.write_text(f'#!/bin/sh\nexec {start} "$@"\n')
    path.chmod(0o755)


def fetch_jars(package: str, root: Path) -> None:
    """One of Nextflow's own packages with all that it needs, and a script that runs it."""
    name, version = package.split(":")
    root.mkdir(parents=True, exist_ok=True)
    (root / "pom.xml").write_text(POM.format(name=name, version=version))
    subprocess.run(["mvn", "-B", "-q", "dependency:copy-dependencies", "-DoutputDirectory=lib"], cwd=root, check=True)
    if name != "nextflow":
        write_script(root / "java", shlex.join(["java", "-cp", f"{root}/lib/*"]))
        return
    # The launcher expects one jar, so it gets one that only names the others. A line that starts with a space goes on.
    jars = "\n  ".join(f"lib/{jar.name}" for jar in sorted((root / "lib").iterdir()))
    with zipfile.ZipFile(root / "nextflow.jar", "w") as jar:
        jar.writestr("META-INF/MANIFEST.MF", f"Main-Class: nextflow.cli.Launcher\nClass-Path: {jars}\n")
    with tempfile.TemporaryDirectory() as folder:
        download = ["download", "--quiet", "--no-deps", "--dest", folder, f"nextflow=={LAUNCHER_RELEASE}"]
        subprocess.run([PROJECT / ".venv/bin/python", "-m", "pip", *download], check=True)
        with tarfile.open(next(Path(folder).iterdir())) as archive:
            if (launcher := archive.extractfile(f"nextflow-{LAUNCHER_RELEASE}/launcher/nextflow")) is not None:
                (root / "launcher").write_bytes(launcher.read())
    settings = [f"NXF_VER={LAUNCHER_RELEASE}", f"NXF_BIN={root / 'nextflow.jar'}", "NXF_OFFLINE=true"]
    write_script(root / "nextflow", shlex.join(["env", *settings, "bash", str(root / "launcher")]))


def install(tool: Tool) -> Path:
    """Return the folder that the tool's paths start from."""
    if tool.registry == "debian":
        unpack_debian(tool.package, with_dependencies=tool.with_dependencies)
        return UNPACKED
    root = TOOLS / tool.registry.removesuffix("-forge") / tool.package.replace(":", "-")
    say(f"installing {tool.package} from {tool.registry} under {root.relative_to(PROJECT)}")
    if tool.registry == "conda-forge":
        create = ["micromamba", "create", "-qy", "-p", str(root), "-c", "conda-forge"]
        subprocess.run([*create, tool.package, *tool.beside.split()], check=True, stdout=subprocess.DEVNULL)
    elif tool.registry == "npm":
        quietly = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
        subprocess.run(["npm", "install", "--prefix", root, *quietly, tool.package], check=True)
    else:
        fetch_jars(tool.package, root)
    return root


def fetch(tool: Tool) -> None:
    if all(shutil.which(name) for name in tool.programs):
        return
    root = install(tool)
    for name, path in tool.programs.items():
        # Newer releases moved /bin into /usr/bin.
        program = root / path if (root / path).exists() else root / "usr" / path
        if not program.exists():
            raise FileNotFoundError(f"the package holds no {path}")
        write_launcher(name, program, with_libraries=tool.with_dependencies)


def make_virtual_environment() -> None:
    folder = PROJECT / ".venv"
    say("making the virtual environment .venv")
    venv.create(folder, symlinks=True)
    python = folder / "bin/python"
    if subprocess.run([python, "-m", "ensurepip"], capture_output=True, check=False).returncode:
        # Debian and Ubuntu ship Python without ensurepip.
        unpack_debian("python3-pip-whl")
        wheel = next(UNPACKED.glob("usr/share/python-wheels/pip-*.whl"))
        subprocess.run([python, wheel / "pip", "install", "--quiet", "--no-index", wheel], check=True)
    # The commands that an older pip writes import `re` first, which is a quarter of a job's start.
    subprocess.run([python, "-m", "pip", "install", "--quiet", "pip>=25.2"], check=True)


def main(names: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 - this runs before pip can check the version
        say("Datapilot needs Python 3.11 or newer; name one with: make PYTHON=python3.11")
        return 1
    BIN.mkdir(parents=True, exist_ok=True)
    os.environ["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    for name in names:
        if name == "venv":
            make_virtual_environment()
            continue
        try:
            fetch(KNOWN[name])
        except (OSError, subprocess.CalledProcessError) as error:
            say(f"could not fetch {name}: {error}")
            if os.environ.get("CI"):
                return 1
            say(f"carrying on without it; put {' and '.join(KNOWN[name].programs)} on PATH to use it")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
