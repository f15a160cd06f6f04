"""Picks one model from the GGUF files of a folder or a repository."""

import re

from treadle.core.errors import UsageError

# Projectors, drafts for speculative decoding, and the like. "MTP" later in a name marks a whole model.
_SIDE_FILE = (
    r"(?i)mmproj|(?:^|/)(?:eagle\d*|dflash|dspark|mtp|draft|imatrix|vocoder)[-_./]|[-_.]imatrix\.gguf$"
)


def choose_gguf(files: list[str], pick: str | None) -> list[str]:
    """The parts of one model, by its file name or quantisation. Without a pick, the usual favourites."""
    models = sorted(file for file in files if file.endswith(".gguf") and not re.search(_SIDE_FILE, file))
    for wanted in [pick] if pick else ["Q4_K_M", "Q8_0", ""]:
        if matches := [file for file in models if wanted.lower() in file.lower()]:
            stem = re.sub(r"-\d+-of-\d+\.gguf$", "", matches[0])
            return [file for file in models if re.sub(r"-\d+-of-\d+\.gguf$", "", file) == stem]
    if pick:
        raise UsageError(f"No GGUF file matches {pick!r}. There are: {', '.join(models) or 'none'}.")
    return []
