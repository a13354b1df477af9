"""The papers' own figures, shown only beside runs on the papers' own data."""

from lookwhere.core.records import Dataset

SUBSETS = ("color", "there", "combined")
TELLING = 130_000  # the poster's Visual7W has more questions than this; a sample of it has fewer

# By study and backbone: each row's figure for each subset, in the order of the study's rows.
FIRST_PAPER: dict[tuple[str, str], list[tuple[float, ...]]] = {
    ("annotations", "mfb"): [(45.53, 23.69), (52.78, 26.48)],
    ("annotations", "mcan"): [(45.45, 24.87), (53.43, 29.13)],
    ("annotations", "mmnasnet"): [(45.35, 24.21), (53.40, 29.30)],
    ("annotations", "lxmert"): [(46.55, 26.22), (52.68, 28.22)],
    ("strategies", "mcan"): [
        *[(45.45, 24.87, 33.19), (45.62, 25.07, 33.57), (48.30, 25.22, 34.56)],
        *[(), (45.82, 28.27, 38.44)],
    ],
    ("strategies", "mmnasnet"): [
        *[(45.35, 24.21, 32.78), (45.38, 24.97, 33.17), (48.94, 25.06, 35.07)],
        *[(), (45.57, 28.85, 39.19)],
    ],
    ("strategies", "lxmert"): [
        *[(46.55, 26.22, 34.72), (46.30, 26.68, 34.90), (46.65, 26.33, 34.63)],
        *[(), (53.04, 29.67, 38.37)],
    ],
    ("graphs", "mmnasnet"): [
        *[(45.35, 24.21, 32.78), (45.39, 24.37, 33.15), (45.35, 24.75, 33.16)],
        *[(48.94, 25.06, 35.07), (46.20, 24.68, 34.55), (45.51, 24.53, 33.02)],
        *[(45.23, 24.54, 33.10), (45.42, 27.17, 36.14), (45.57, 28.85, 39.19)],
    ],
    ("bayes", "mcan"): [(44.54, 23.92), (44.80, 24.45), (44.70, 24.23)],
}
POSTER = (65.6, 66.3, 66.2, 66.6, 66.8, 67.0, 67.3, 67.5)
DATA = {
    "Questions in train": (50726, 33736),
    "Questions in val": (17234, 11120),
    "Questions in test": (17465, 11398),
    "Answers": (248, 1049),
    "Keywords a question": (1.53, 1.72),
    "Answer-led regions a question": (1.16, 1.20),
    "Linked regions a question": (5.26, 5.02),
}
NOTE = (
    "The first paper reports its best run on val, except in its Bayesian table, which has means "
    "on test. The poster reports val."
)


def accuracies(study: str, backbone: str, subset: str, dataset: Dataset) -> list[float | None]:
    """For the study's first rows, as far as the paper has them."""
    if study == "triplet":
        whole = dataset.layout == "Visual7W" and len(dataset.questions) > TELLING
        return list(POSTER) if whole else []
    return [_of(figures, subset, dataset) for figures in FIRST_PAPER.get((study, backbone), [])]


def statistic(name: str, subset: str, dataset: Dataset) -> float | None:
    return _of(DATA.get(name, ()), subset, dataset)


def _of(figures: tuple[float, ...], subset: str, dataset: Dataset) -> float | None:
    by_subset = dict(zip(SUBSETS, figures, strict=False))
    return by_subset.get(subset) if dataset.layout == "VrR-VG" else None
