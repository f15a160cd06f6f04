"""How many tokens a second the local engine reads and writes.

    python evals/reading.py [NAME]

NAME is what follows `local:`. TREADLE_LLAMA_SERVER and `treadle build-engine` choose the engine, as ever.
"""

import statistics
import sys
from pathlib import Path

import httpx2

from treadle.local import start

TEXT = (Path(__file__).parent.parent / "LICENSE").read_text() * 2


def main():
    engine = start(*sys.argv[1:2])
    body = {"prompt": TEXT, "n_predict": 32, "ignore_eos": True, "cache_prompt": False}
    headers = {"authorization": f"Bearer {engine.api_key}"}
    with httpx2.Client(
        transport=httpx2.HTTPTransport(uds=engine.socket), headers=headers, timeout=600
    ) as client:
        runs = [client.post(f"{engine.base_url}/completion", json=body).json()["timings"] for _ in range(3)]
    read, written = (
        statistics.median(run[f"{kind}_per_second"] for run in runs) for kind in ("prompt", "predicted")
    )
    print(f"Reads {read:.0f} and writes {written:.1f} tokens a second, on a prompt of {runs[0]['prompt_n']}.")


if __name__ == "__main__":
    main()
