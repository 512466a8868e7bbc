"""Compiling a function that only compiled code calls, with little optimising of it on its own.

Numba optimises every function and makes machine code of it, and then does both again for each of its callers, up to the
entry point. That is most of the time that a first run waits. Here most of it is left to the entry point.
"""

from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen, compiler


class _Unlinked(codegen.JITCodeLibrary):
    _shared_module: Any

    @property
    def codegen(self) -> Any:
        """There is no machine code for Numba to hand an environment to."""
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen

    def _optimize_functions(self, module: Any) -> None:
        """Only enough to shrink what the entry point links."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager(opt=1)
                passes.run(function, builder)

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    def _get_module_for_linking(self) -> Any:
        """With all that it calls. Linking drops what nothing has called for yet, so callers come before callees."""
        if self._shared_module is None:
            module = self._final_module.clone()
            for library in reversed(_callees_first(self, {})[:-1]):
                is_ours = isinstance(library, _Unlinked)
                module.link_in(library._final_module if is_ours else library._get_module_for_linking(), preserve=True)
            for function in module.functions:
                if not function.is_declaration and function.linkage == llvm.Linkage.external:
                    function.linkage = "linkonce_odr"
            self._shared_module = module
        return self._shared_module


def _callees_first(library: Any, found: dict[Any, None]) -> list[Any]:
    if library not in found:
        for callee in library._linking_libraries if isinstance(library, _Unlinked) else ():
            _callees_first(callee, found)
        found[library] = None
    return list(found)


class UnlinkedCompiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _Unlinked(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()
