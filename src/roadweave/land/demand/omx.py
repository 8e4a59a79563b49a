"""Open Matrix files, with a matrix for each hour."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from roadweave.errors import InputError, MissingExtraError
from roadweave.land.demand.forms import add_matrix
from roadweave.land.demand.hours import DATE, when_named
from roadweave.land.demand.tally import Tally
from roadweave.land.tables import listed, plain_word
from roadweave.traces.files import refusing_damaged

MAX_CELLS = 10**11
CELLS_AT_ONCE = 2**22


def add_omx(path: Path, tally: Tally) -> None:
    """The hour is in each matrix's name, or in the file's."""
    if not find_spec("openmatrix"):
        raise MissingExtraError(f"{path.name} needs openmatrix; install roadweave with its extra, as in '.[omx]'.")
    import openmatrix

    with refusing_damaged(path, "an OMX file"), openmatrix.open_file(str(path)) as file:
        try:
            names = list(file.list_matrices())
        except KeyError:  # some other HDF5 file
            names = []
        ids, seen = _zone_ids(file, path.name, tally), dict[tuple[object, ...], str]()
        if not 0 < len(names) * len(ids) ** 2 <= MAX_CELLS:
            raise InputError(f"{path.name} has no matrix, or over {MAX_CELLS:,} cells, the limit; export it again.")
        for name in names:
            if not (when := when_named(name) or when_named(path.stem)):
                raise InputError(f"{path.name} has a matrix {name!r} with no hour in its name; name them like h07.")
            if (first := seen.setdefault((*np.r_[when], *DATE.findall(name)), name)) != name:
                raise InputError(f"{path.name} has {first!r} and {name!r} for one hour; keep one matrix of all trips.")
            if tuple(file[name].shape) != (len(ids),) * 2:
                raise InputError(
                    f"{path.name} has a matrix {name!r} that is not square over its zones; export it again."
                )
            for top in range(0, len(ids), step := max(1, CELLS_AT_ONCE // len(ids))):
                rows = np.asarray(file[name][top : top + step], float)
                if ((rows < 0) | np.isinf(rows)).any():
                    raise InputError(f"{path.name} has negative or endless trips in {name!r}; set them to zero.")
                add_matrix(tally, rows, (ids, np.arange(top, top + len(rows))), ids, when)


def _zone_ids(file: Any, name: str, tally: Tally) -> list[str]:
    """From the lookup that names the most zones."""
    lookups = {
        title: [plain_word(one.decode() if isinstance(one, bytes) else one) for one in file.map_entries(title)]
        for title in file.list_mappings()
    }
    known = {title: len(set(ids) & set(tally.zones.positions)) for title, ids in lookups.items()}
    best = {tuple(ids): title for title, ids in lookups.items() if known[title] == max(known.values())}
    if len(best) != 1:
        found = f"lookups {listed(best.values())} that fit the zones equally" if best else "no lookup of its zones' ids"
        raise InputError(f"{name} has {found}; give it one.")
    return list(next(iter(best)))
