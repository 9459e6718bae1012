"""Print the table of docs/reference/performance.md. Run it on an idle machine: python benchmarks/run.py"""

import argparse
import importlib
import os
import subprocess
import sys

# These run as a user would, with the usual allocator.
INTERFACES = ["command", "files", "cluster", "estimator"]
SECTIONS = ["lenet", "random", "modern", "forward", "threads", "narrow", *INTERFACES, "single_layers", "kernels"]

# The allocator keeps large blocks, which spares PyTorch a page fault for every 4 kB of every step.
FOR_ALL = {
    "MALLOC_MMAP_THRESHOLD_": str(2**31 - 1),
    "MALLOC_TRIM_THRESHOLD_": str(2**33),
    "MALLOC_TOP_PAD_": str(2**27),
}
SLOW_BLAS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
    "PYTENSOR_FLAGS": "gcc__cxxflags=-march=haswell",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    # torch.compile would take wider code from its usual cache.
    "TORCHINDUCTOR_FORCE_DISABLE_CACHES": "1",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=SECTIONS, help=f"any of {', '.join(SECTIONS)}")
    parser.add_argument("--seed", type=int, default=0, help="of the first random network")
    parser.add_argument("--eager", action="store_true", help="leave out torch.compile: quicker, but a weaker peer")
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        run_section(options.inside, options)
        return
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()}")
    print("| work | ours | peer | ratio | target |\n|---|---|---|---|---|", flush=True)
    for section in options.sections:
        # Libraries read these as they load, so each section gets a process of its own.
        environment = {name: value for name, value in os.environ.items() if name not in SLOW_BLAS}
        environment |= {} if section in INTERFACES else FOR_ALL
        environment |= AVX2 if section == "narrow" else {}
        subprocess.run([sys.executable, *sys.argv, "--inside", section], env=environment, check=True)


def run_section(section: str, options: argparse.Namespace) -> None:
    if section in (*INTERFACES, "single_layers", "kernels"):
        rows = importlib.import_module(section).rows()
    else:
        import steps

        arguments = {"threads": [], "random": [not options.eager, options.seed]}.get(section, [not options.eager])
        rows = getattr(steps, section)(*arguments)
    for row in rows:
        print(row, flush=True)


if __name__ == "__main__":
    main()
