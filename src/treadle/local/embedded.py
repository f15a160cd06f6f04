"""llama.cpp's server inside this process, from the xllamacpp wheel."""

from __future__ import annotations

import os
from typing import Any

from treadle.local.launch import SET_ASIDE_MIB, SHORT_SPIN, Launch, threads


class Embedded:
    name = "Built in"

    def __init__(self) -> None:
        self._server: Any = None

    def gpus(self) -> list[str]:
        llama = _import_llama()
        kinds = llama.ggml_backend_dev_type
        others = (kinds.GGML_BACKEND_DEVICE_TYPE_CPU, kinds.GGML_BACKEND_DEVICE_TYPE_ACCEL)
        return [device["description"] for device in llama.get_device_info() if device["type"] not in others]

    @property
    def running(self) -> bool:
        return self._server is not None

    def start(self, launch: Launch) -> str:
        """Gives the base URL."""
        llama = _import_llama()
        params = llama.CommonParams()  # By default, it puts on a GPU all the layers that fit.
        params.model.path = str(launch.weights)
        params.n_ctx = launch.window
        params.hostnames = [launch.socket or "127.0.0.1"]
        params.api_keys = [launch.api_key]
        params.ui = False
        params.verbosity = -1
        params.warmup = False
        params.slot_save_path = f"{launch.prefixes}{os.sep}"
        params.cache_ram_mib = SET_ASIDE_MIB
        if count := threads():
            params.cpuparams.n_threads = params.cpuparams_batch.n_threads = count
        if not self.gpus():  # On a CPU it slows short steps after a long prompt.
            params.flash_attn_type = llama.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
        try:
            self._server = llama.Server(params)
        except RuntimeError as error:
            raise launch.failure() from error
        return "http://localhost" if launch.socket else str(self._server.listening_address)

    def stop(self) -> None:
        self._server = None  # Its destructor stops the server.


def _import_llama() -> Any:
    # OpenMP reads its settings once, on loading; child processes need not inherit them.
    added = {name: value for name, value in SHORT_SPIN.items() if name not in os.environ}
    os.environ.update(added)
    try:
        import xllamacpp
    finally:
        for name in added:
            del os.environ[name]
    return xllamacpp
