"""Telling red and near-infrared from a band's description or tags, or from its file's name."""

import re
from collections.abc import Mapping

RED, NIR = "red", "nir"
WORDS = {"red": RED, "nir": NIR, "nir1": NIR, "nir08": NIR, "nearinfrared": NIR, "nearir": NIR}
NAME_TAGS = ("name", "common_name", "bandname", "band_name", "description")
WAVELENGTHS_NM = {RED: (630, 690), NIR: (770, 880)}
BAND = re.compile(r"(?i)(?:^|[-_. ])B(\d\d?|8A)(?:$|[-_. ])")
# A band's number means something only on a known satellite. Only Sentinel-2's have a leading zero.
SATELLITES = {
    r"\bL[COT]0?[89](?!\d)": {"4": RED, "5": NIR},
    r"\bL[TE]0?[457](?!\d)": {"3": RED, "4": NIR},
    r"(?i)\bS2[A-D]?_|sentinel|\bT\d\d[A-Z]{3}_|B0\d|B8A": {"4": RED, "8": NIR},
}


def role_of(label: str, tags: Mapping[str, str], context: str) -> str | None:
    """`context` holds the names of the files and of all their bands."""
    tags = {key.lower(): value for key, value in tags.items()}
    labels = [label, *(tags[key] for key in NAME_TAGS if key in tags)]
    for text in labels:
        joined = re.sub(r"(near|red)[-_ ](?=infra|ir|edge)", r"\1", text.casefold())
        if roles := {WORDS[word] for word in re.findall(r"[a-z0-9]+", joined) if word in WORDS}:
            return roles.pop() if len(roles) == 1 else None
    numbered = next((roles for pattern, roles in SATELLITES.items() if re.search(pattern, context)), None)
    if numbered and (found := next(filter(None, map(BAND.search, labels)), None)):
        return numbered.get(found[1].lstrip("0"))
    if found := re.match(r"\d*\.?\d+", tags.get("wavelength") or tags.get("central_wavelength_um", "")):
        nanometres = float(found[0]) * (1000 if float(found[0]) < 20 else 1)
        return next((role for role, (low, high) in WAVELENGTHS_NM.items() if low <= nanometres <= high), None)
    return None
