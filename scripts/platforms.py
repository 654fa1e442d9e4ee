"""From x86-64 Debian, try the workspace for other systems. Each installs what it needs.

arm       check it for 64-bit Arm Linux, and test the NEON kernels under QEMU
macos     check it for Apple silicon
windows   build it with MinGW, and run the demo under Wine
"""

import argparse
import os
import tempfile
from pathlib import Path

from environments import TARGET, conda_env, python_env, run, system_programs

RUST = "1.93.1"
ARM, MACOS, WINDOWS = "aarch64-unknown-linux-gnu", "aarch64-apple-darwin", "x86_64-pc-windows-gnu"
WITH_KERNELS = ["voxmill-base", "voxmill-dsp", "voxmill-audio", "voxmill-formats"]
BUILT = TARGET / "platforms"
MINGW = "x86_64-w64-mingw32-gcc"
# Rust's standard library takes random bytes from bcryptprimitives.dll, which Wine 8.0 lacks.
RANDOM_BYTES = """
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE bytes, SIZE_T count) {
    return RtlGenRandom(bytes, count);
}
"""


def toolchain(*folders: Path, **variables: str) -> dict[str, str]:
    """The variables for a Rust that has the other systems' standard libraries, with `folders` on the path."""
    packages = [f"{name}={RUST}" for name in ("rust", "rust-src", f"rust-std-{ARM}", f"rust-std-{MACOS}")]
    path = [conda_env("rust-platforms", packages) / "bin", *folders, os.environ["PATH"]]
    own = {"PATH": os.pathsep.join(map(str, path)), "CARGO_TARGET_DIR": str(BUILT)}
    return os.environ | own | variables


def arm() -> None:
    gcc = "aarch64-linux-gnu-gcc"
    system_programs(
        gcc, "qemu-aarch64", packages=["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross", "qemu-user"]
    )
    env = toolchain(
        CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=gcc,
        CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu",
    )
    run("cargo", "check", "--workspace", "--target", ARM, env=env)
    packages = [f"--package={name}" for name in WITH_KERNELS]
    run("cargo", "test", "--lib", "--tests", *packages, "--target", ARM, env=env)


def macos() -> None:
    """Zig compiles the dependencies' C."""
    zig = python_env("zig", ["cargo-zigbuild==0.22.1", "ziglang==0.15.2"]).parent
    run(zig / "cargo-zigbuild", "check", "--workspace", "--target", MACOS, env=toolchain(zig))


def windows() -> None:
    """conda-forge has no standard library for MinGW, so it is built from its source."""
    system_programs(MINGW, "wine", packages=["gcc-mingw-w64-x86-64-win32", "wine", "wine64"])
    env = toolchain(RUSTC_BOOTSTRAP="1")
    rustlib = Path(env["PATH"].split(os.pathsep)[0]).parent / "lib/rustlib"
    (libraries := rustlib / WINDOWS / "lib").mkdir(parents=True, exist_ok=True)
    # Every program is linked with these two objects, which Cargo does not build with the library.
    for name in ("rsbegin", "rsend"):
        if not (built := libraries / f"{name}.o").exists():
            source = rustlib / f"src/rust/library/rtstartup/{name}.rs"
            run("rustc", "--emit=obj", "--target", WINDOWS, source, "-o", built, env=env)
    run("cargo", "build", "--workspace", "-Zbuild-std", "--target", WINDOWS, env=env)
    programs = BUILT / WINDOWS / "debug"
    (source := programs / "random_bytes.c").write_text(RANDOM_BYTES)
    run(MINGW, "-shared", source, "-o", programs / "bcryptprimitives.dll")
    with tempfile.TemporaryDirectory() as folder:
        wine = {"WINEPREFIX": str(BUILT / "wine"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml="}
        run("wine", programs / "voxmill.exe", "demo", f"Z:{folder}/demo", env=env | wine)


if __name__ == "__main__":
    systems = {function.__name__: function for function in (arm, macos, windows)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("systems", nargs="+", choices=systems)
    for system in parser.parse_args().systems:
        systems[system]()
