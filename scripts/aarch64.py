"""From x86-64 Debian, check the workspace for 64-bit Arm and test the NEON kernels under QEMU."""

import os

from environments import conda_env, run, system_programs

TARGET = "aarch64-unknown-linux-gnu"
GCC = "aarch64-linux-gnu-gcc"
RUST = "1.93.1"
WITH_KERNELS = ["voxmill-base", "voxmill-dsp", "voxmill-audio", "voxmill-formats"]


def cargo(*arguments: str) -> None:
    """Run a Cargo that has the target's standard library, installing what it needs."""
    debian = ["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross", "qemu-user"]
    system_programs(GCC, "qemu-aarch64", packages=debian)
    toolchain = conda_env("rust-aarch64", [f"rust={RUST}", f"rust-std-{TARGET}={RUST}"]) / "bin"
    env = os.environ | {
        "PATH": f"{toolchain}{os.pathsep}{os.environ['PATH']}",
        "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER": GCC,
        "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER": "qemu-aarch64 -L /usr/aarch64-linux-gnu",
    }
    run(toolchain / "cargo", *arguments, "--target", TARGET, env=env)


if __name__ == "__main__":
    cargo("check", "--workspace")
    cargo("test", "--lib", "--tests", *(f"--package={name}" for name in WITH_KERNELS))
