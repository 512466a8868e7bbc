"""Run the very code that numba-cuda generates, on the CPU: its LLVM IR goes to the host's code generator."""

import ctypes
import functools
import re

import llvmlite.binding as llvm

from phyloacc_gpu.common.python_kernels import targeting

_REGISTERS = {"tid": "thread", "ctaid": "block", "ntid": "threads"}
_C_NAMES = {"isfinited": "finite", "isnand": "isnan", "isinfd": "isinf"}
_ENGINES = []


def _device_ir(function, signature):
    from numba.cuda.compiler import _compile_pyfunc_with_fixup

    with targeting((9, 0)):
        library, _ = _compile_pyfunc_with_fixup(function, signature, device=False, abi="numba", cc=(9, 0))
    return library.llvm_strs, library._entry_name


def _for_the_host(text):
    text = re.sub(r"^(target|!nvvm).*", "", text, flags=re.MULTILINE)
    text = text.replace("llvm.nvvm.read.ptx.sreg.", "register_")
    # CUDA's maths library follows C's, with a prefix.
    return re.sub(r'@"?__nv_(\w+)"?', lambda match: "@" + _C_NAMES.get(match[1], match[1]), text)


def _launcher_ir(entry, parameters):
    lines = [f"@{name} = internal global i32 0" for name in _REGISTERS.values()]
    for register, name in _REGISTERS.items():
        lines += [f"define i32 @register_{register}.x() {{\n%value = load i32, ptr @{name}\nret i32 %value\n}}"]
    loads = [
        f"%at{k} = getelementptr ptr, ptr %arguments, i32 {k}\n%cell{k} = load ptr, ptr %at{k}\n"
        f"%value{k} = load ptr, ptr %cell{k}"
        for k in range(parameters)
    ]
    values = ", ".join(f"ptr %value{k}" for k in range(parameters))
    lines += [
        f'declare void @"{entry}"({", ".join(["ptr"] * parameters)})',
        "define i8 @launch(i32 %blocks, i32 %threads, ptr %arguments, i8 %backwards) {\nentry:",
        *loads,
        "store i32 %threads, ptr @threads\n%count = mul i32 %blocks, %threads\nbr label %loop\nloop:",
        "%index = phi i32 [0, %entry], [%next, %loop]",
        "%block = udiv i32 %index, %threads\nstore i32 %block, ptr @block",
        "%thread = urem i32 %index, %threads\nstore i32 %thread, ptr @thread",
        f'call void @"{entry}"({values})',
        "%next = add i32 %index, 1\n%more = icmp ult i32 %next, %count\nbr i1 %more, label %loop, label %done",
        "done:\nret i8 1\n}",
    ]
    return "\n".join(lines)


@functools.cache
def retargeted_kernel(function, signature):
    """Has the calling convention of `emulator::launch`. All the kernel's parameters must be pointers."""
    texts, entry = _device_ir(function, signature)
    module = llvm.parse_assembly(_launcher_ir(entry, len(signature)))
    for text in texts:
        module.link_in(llvm.parse_assembly(_for_the_host(text)))
    unknown = [each.name for each in module.functions if each.is_declaration and not each.name.startswith("llvm.")]
    assert all(hasattr(ctypes.CDLL("libm.so.6"), name) for name in unknown), unknown
    machine = llvm.Target.from_default_triple().create_target_machine(opt=0)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    _ENGINES.append(llvm.create_mcjit_compiler(module, machine))
    _ENGINES[-1].finalize_object()
    prototype = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_uint, ctypes.c_uint, ctypes.c_void_p, ctypes.c_bool)
    return prototype(_ENGINES[-1].get_function_address("launch"))
