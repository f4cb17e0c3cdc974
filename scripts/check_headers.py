"""Holds our CUDA tables to one release's wheels: check_headers.py FOLDER

Every constant, struct layout and function signature in backend-cuda/src/sys becomes a static
assertion against NVIDIA's headers, and every function is looked up in the libraries themselves.
It needs g++, rustc and nm.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

API = Path(__file__).resolve().parent.parent / "backend-cuda/src/sys"
HEADERS = ["cuda", "cuda_runtime_api", "cublas_v2", "cufftXt", "cusolverDn", "cusparse", "nvrtc"]
LIBRARIES = ["cudart", "cublas", "cufft", "cusolver", "cusparse", "nvrtc"]

# Each of our structs, its namesake, and each of our fields with the first of theirs that it covers.
STRUCTS = {
    ("PoolProperties", "CUmemPoolProps"): "allocation_type:allocType handle_types:handleTypes "
    "location_type:location.type location_id:location.id "
    "security_attributes:win32SecurityAttributes max_size:MAX_SIZE",
    (
        "Access",
        "CUmemAccessDesc",
    ): "location_type:location.type location_id:location.id flags:flags",
    ("ArrayDescriptor", "CUDA_ARRAY3D_DESCRIPTOR"): "extent:Width format:Format "
    "channels:NumChannels flags:Flags",
    ("Copy3d", "CUDA_MEMCPY3D"): "source.memory_type:srcMemoryType source.host:srcHost "
    "source.device:srcDevice source.array:srcArray source.pitch:srcPitch source.height:srcHeight "
    "destination.memory_type:dstMemoryType destination.array:dstArray extent:WidthInBytes",
    ("ResourceDescriptor", "CUDA_RESOURCE_DESC"): "kind:resType array:res.array.hArray flags:flags",
    ("TextureDescriptor", "CUDA_TEXTURE_DESC"): "address_modes:addressMode filter_mode:filterMode "
    "flags:flags border:borderColor",
}
# What lies within one of those.
INNER_STRUCTS = {"CopySide"}

POINTER_NAMES = {"Handle", "In", "Out", "Data"}
SIZES = {"u8": 1, "c_schar": 1, "Int": 4, "c_int": 4, "c_uint": 4, "Status": 4}
SIZES |= dict.fromkeys(["usize", "u64", "i64", "c_longlong", "DevicePointer"], 8)

PREAMBLE = """
#if CUDA_VERSION >= 12020
#define MAX_SIZE maxSize
#else
#define MAX_SIZE reserved
#endif
// An integer is its size, and a pointer 0. Anything else can match neither.
template <typename T> constexpr int kind() {
    if (std::is_pointer_v<T>) return 0;
    return std::is_integral_v<T> || std::is_enum_v<T> ? sizeof(T) : -1;
}
template <int... KINDS, typename R, typename... A> constexpr bool takes(R (*)(A...)) {
    if constexpr (sizeof...(A) != sizeof...(KINDS)) return false;
    else return sizeof(R) == 4 && ((kind<A>() == KINDS) && ...);
}
"""


class Function(NamedTuple):
    name: str
    arguments: list[str]
    is_required: bool


def functions(source: str) -> Iterator[Function]:
    def split(arguments: str) -> list[str]:
        return [argument.strip() for argument in arguments.split(",") if argument.strip()]

    for table in re.findall(r"^table!\(\w+ \{(.*?)^\}\);", source, re.DOTALL | re.MULTILINE):
        for optional, name, arguments in re.findall(
            r"(optional )?fn (\w+)\((.*?)\);", table, re.DOTALL
        ):
            yield Function(name, split(arguments), not optional)
    typed = r'^typed_table!\(\w+, "(\w*)", "(\w*)" \{(.*?)^\}\);'
    for prefix, suffix, table in re.findall(typed, source, re.DOTALL | re.MULTILINE):
        rows = re.findall(r'\[([\w ]+)\]( \+ "\w*")?\s+\((.*?)\);', table, re.DOTALL)
        for versions, own_suffix, arguments in rows:
            ending = own_suffix.strip(' +"') if own_suffix else suffix
            for version in sorted(set(versions.split()) - {"_"}):
                yield Function(prefix + version + ending, ["Handle", *split(arguments)], True)


def signature_assertion(function: Function) -> str:
    kinds = [0 if a.startswith("*") or a in POINTER_NAMES else SIZES[a] for a in function.arguments]
    # A header may rename the function to a later version, which is not the one that we call.
    check = f"takes<{', '.join(map(str, kinds))}>({function.name})"
    return f'#undef {function.name}\nstatic_assert({check}, "{function.name}");'


def layout_assertions(source: str, scratch: Path) -> str:
    """Asks rustc for our layouts."""
    pattern = r"#\[repr\(C\)\]\n(?:#.*\n)*pub\(crate\) struct (\w+) (\{[^}]*\})"
    definitions = dict(re.findall(pattern, source))
    if unlisted := set(definitions) - {ours for ours, _ in STRUCTS} - INNER_STRUCTS:
        sys.exit(f"these structs have no namesake in STRUCTS: {unlisted}")
    facts = []
    for (ours, theirs), fields in STRUCTS.items():
        facts.append((f"sizeof({theirs})", f"size_of::<{ours}>()"))
        for field, namesake in (pair.split(":") for pair in fields.split()):
            facts.append((f"offsetof({theirs}, {namesake})", f"offset_of!({ours}, {field})"))
    program = (
        "use std::{ffi::*, mem::offset_of}; type Handle = *mut c_void; type DevicePointer = u64;\n"
        + "".join(f"#[repr(C)] struct {name} {body}\n" for name, body in definitions.items())
        + "fn main() {"
        + "".join(f'println!("static_assert({c} == {{}});", {rust});' for c, rust in facts)
        + "}"
    )
    run("rustc", "--edition=2024", "-Awarnings", "-o", str(scratch / "layouts"), "-", text=program)
    return run(str(scratch / "layouts"))


def run(*command: str, text: str = "") -> str:
    result = subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode:
        sys.exit(f"{command[0]} failed")
    return result.stdout


def exported(folder: Path) -> set[str]:
    files = [str(min(folder.rglob(f"lib{name}.so.*"))) for name in LIBRARIES]
    lines = run("nm", "--dynamic", "--defined-only", *files).splitlines()
    return {line.split()[-1].partition("@")[0] for line in lines if line}


def main() -> None:
    folder = Path(sys.argv[1])
    source = "\n".join(file.read_text() for file in sorted(API.glob("*.rs")))
    # The macro keeps the older versions of the driver's functions declared.
    compiler = ["g++", "-std=c++17", "-w", "-D__CUDA_API_VERSION_INTERNAL", "-xc++", "-"]
    compiler += (f"-I{path}" for path in folder.glob("nvidia/*/include"))
    includes = "".join(f"#include <{header}.h>\n" for header in HEADERS)
    includes += "#include <cstddef>\n#include <type_traits>\n"
    # cuBLAS adds inline overloads for old C++ programs, which would make two names ambiguous.
    headers = run(*compiler, "-E", "-P", "-dD", text=includes)
    headers = re.sub(r"(static inline cublasStatus_t )(cublasGemm\w+)", r"\1old_\2", headers)
    declared = set(re.findall(r"\w+", headers))
    symbols, ours = exported(folder), list(functions(source))

    # The driver is in no wheel, so only its header speaks for it.
    absent = [f for f in ours if f.name not in (declared if f.name[2].isupper() else symbols)]
    if missing := [function.name for function in absent if function.is_required]:
        sys.exit(f"{folder} lacks {missing}")
    constants = re.findall(r"^pub\(crate\) const (CU\w+): \w+ = (.*);", source, re.MULTILINE)
    checked = [function for function in ours if function.name in declared]
    with tempfile.TemporaryDirectory() as scratch:
        layouts = layout_assertions(source, Path(scratch))
    assertions = [f'static_assert({name} == {value}, "{name}");' for name, value in constants]
    assertions += map(signature_assertion, checked)
    run(*compiler, "-fsyntax-only", text="\n".join([headers, PREAMBLE, layouts, *assertions]))
    print(
        f"{folder}: {len(constants)} constants, {len(STRUCTS)} structs and {len(checked)} functions "
        f"agree. Optional and absent: {[function.name for function in absent]}"
    )


if __name__ == "__main__":
    main()
