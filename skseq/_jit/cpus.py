"""The named baselines that kernels can be compiled for, and which of them a CPU can run."""

# What each level of the x86-64 psABI adds to the one before, in LLVM's names.
_ADDED_FEATURES = {
    "x86-64": "cmov cx8 fxsr mmx sse sse2",
    "x86-64-v2": "cx16 popcnt sahf sse3 sse4.1 sse4.2 ssse3",
    "x86-64-v3": "avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave",
    "x86-64-v4": "avx512bw avx512cd avx512dq avx512f avx512vl",
}

# LLVM's "generic" is what every CPU of an architecture has, such as ARMv8-A on 64-bit ARM.
BASELINES = ("generic", *_ADDED_FEATURES)


def runnable_baselines(triple: str, features: str) -> list[str]:
    """List the baselines that a CPU can run, fastest first. `features` is like "+avx,-fma"."""
    present = {feature[1:] for feature in features.split(",") if feature.startswith("+")}
    baselines = ["generic"]
    if triple.startswith("x86_64"):
        for name, added in _ADDED_FEATURES.items():
            if not present.issuperset(added.split()):
                break
            baselines.insert(0, name)
    return baselines
