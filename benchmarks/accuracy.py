"""The untrained model's accuracy on the sample sets, and the fitting of its shipped rule.

python benchmarks/accuracy.py run DATA RUN.jsonl [--settings FILE] [--sets NAME...] [--split val]
python benchmarks/accuracy.py report DATA RUN.jsonl [--beside OTHER.jsonl...] [--split test]
                                     [--without FEATURE,FEATURE...]
python benchmarks/accuracy.py fit DATA RUN.jsonl

`run` saves each question's candidates, so that `report` and `fit` need no model. `report`
cross-validates the rule by photo; with `--split test` or `--settings` it uses the shipped one. That
is fitted on `val` and on a sample of `train`, which is never scored.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import question_sets

from lookwhere.core.changes import read_settings
from lookwhere.evaluation.metrics import calibration_error
from lookwhere.looking.candidates import NOT_PRESENT, Candidates, Features
from lookwhere.looking.fitting import LabelledQuestion, cross_validate, fit_rules
from lookwhere.looking.model import PretrainedModel
from lookwhere.looking.rule import SHIPPED, WEIGHED_KINDS, Rule, Rules, rules_for
from lookwhere.methods.recipes import resolve
from lookwhere.studies.results import paired_gain

# Where the fit starts: what is believed of each source before any question is seen.
PRIOR = Features(
    model=0.7,
    close_up=0.2,
    match=0.2,
    close_up_match=0.5,
    pixels=2,
    surroundings=-1,
    read=1,
    labelled=0.5,
    label_share=1,
    last_value=1,
    several=-1,
    tallest=2,
    counted=0.4,
    trusted_boxes=1,
    detected=0.5,
    none=-2,
)
# How much a set's questions count in the fit of presence. These put "not present" where it is
# wrongly said to about 3% of the `train` and `val` questions of `gqa-color`.
PRESENCE_WEIGHTS = {"gqa-color": 0.55, "none": 0.6}
RULE = Rule(weights=dict.fromkeys(WEIGHED_KINDS, PRIOR._asdict()))
START = Rules(open=RULE, choices=RULE, presence=RULE)


def run(cases, out, settings):
    model = PretrainedModel(settings)
    with out.open("a+", buffering=1) as file:
        file.seek(0)
        done = {json.loads(line)["key"] for line in file}
        cases = [case for case in cases if case.key not in done]
        for row, judged in model.judge([case.query for case in cases]):
            record = {
                "key": cases[row].key,
                "candidates": as_json(judged.candidates),
                "presence": as_json(judged.presence),
                "views": len(judged.seen.looks),
            }
            print(json.dumps(record), file=file)


def as_json(candidates):
    if candidates is None:
        return None
    rows = [Features(*row)._asdict() for row in candidates.features.tolist()]
    return [candidates.kind, candidates.answers, [{k: v for k, v in r.items() if v} for r in rows]]


def from_json(fields):
    if fields is None:
        return None
    kind, answers, rows = fields
    return Candidates(kind, answers, np.array([Features(**row) for row in rows], float))


def records(path):
    return {record["key"]: record for record in map(json.loads, path.read_text().splitlines())}


def labelled(case, record, without=()):
    candidates, presence = from_json(record["candidates"]), from_json(record["presence"])
    candidates.features[:, [Features._fields.index(name) for name in without]] = 0
    question = LabelledQuestion.of(candidates, presence, case.is_right, case.query.photo.digest)
    return question._replace(weight=PRESENCE_WEIGHTS.get(case.set, 1.0))


def answers(cases, path, rules=None, without=()):
    """By key, the answer and its confidence. A stock model's file has no confidences."""
    saved = records(path)
    cases = [case for case in cases if case.key in saved]
    if "answer" in next(iter(saved.values())):
        return {case.key: (saved[case.key]["answer"], None) for case in cases}
    questions = [labelled(case, saved[case.key], without) for case in cases]
    if rules:
        ranked = [rules.rank(q.candidates, q.presence)[0] for q in questions]
    else:
        ranked = cross_validate(questions, START)
    return {case.key: best for case, best in zip(cases, ranked, strict=True)}


def rows_of(cases):
    rows = defaultdict(list)
    for case in cases:
        by_type = case.set in ("signs", "counts")
        kind = {"absent": "present"}.get(case.question.type, case.question.type)
        rows[f"{case.set}, {kind}" if by_type else case.set].append(case)
        if case.set in ("ego", "gqa", "coco-vqa"):
            rows["ego, gqa and coco-vqa"].append(case)
        if case.set not in question_sets.ABOUT_ABSENT:
            rows["all but the absent things"].append(case)
    return rows


def report(cases, path, others, rules, withouts=()):
    ours = answers(cases, path, rules)
    beside = {other.stem: answers(cases, other, rules) for other in others}
    for features in withouts:
        beside[f"without {features}"] = answers(cases, path, rules, features.split(","))
    cases = [case for case in cases if case.key in ours and case.question.split != "train"]
    print("| Set | Questions | Ours |", *(f"{name} (our gain) |" for name in beside))
    for name, members in rows_of(cases).items():
        earned, photos = credits(members, ours)[None], [c.query.photo.digest for c in members]
        own = paired_gain(earned, 0 * earned, photos)
        cells = [name, len(members), f"{own.points:.1f} [{own.low:.0f}, {own.high:.0f}]"]
        for theirs in beside.values():
            shared = [case for case in members if case.key in theirs]
            cells.append(compared(shared, ours, theirs, len(members)) if shared else "")
        print("|", " | ".join(map(str, cells)), "|")
    for name in ("gqa-color", "ego", "gqa", "coco-vqa"):
        if said := [ours[case.key][0] for case in cases if case.set == name]:
            print(
                f"{name} answered {NOT_PRESENT!r}: {100 * said.count(NOT_PRESENT) / len(said):.1f}%"
            )
    for name, choices in (("all but visual7w", False), ("visual7w", True)):
        if members := [case for case in cases if (case.set == "visual7w") == choices]:
            error = calibration_error([ours[c.key][1] for c in members], credits(members, ours))
            print(f"Calibration error, {name}: {error:.3f}")


def credits(cases, said):
    return np.array([case.is_right(said[case.key][0]) for case in cases], float)


def compared(cases, ours, theirs, of):
    photos = [case.query.photo.digest for case in cases]
    gain = paired_gain(credits(cases, ours)[None], credits(cases, theirs)[None], photos)
    sample = f", of {len(cases)}" * (len(cases) < of)
    accuracy = 100 * credits(cases, theirs).mean()
    return f"{accuracy:.1f}{sample} ({gain.points:+.1f} [{gain.low:+.1f}, {gain.high:+.1f}])"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["run", "report", "fit"])
    parser.add_argument("data", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("--settings", type=Path)
    parser.add_argument("--sets", nargs="+", default=question_sets.NAMES)
    parser.add_argument("--split", choices=["train", "val", "test"])
    parser.add_argument("--beside", nargs="*", type=Path, default=[])
    parser.add_argument("--without", nargs="*", default=[], help="features to refit without")
    given = parser.parse_args()
    splits = ["train", "val"] if given.action == "fit" else given.split and [given.split]
    cases = [case for name in given.sets for case in question_sets.cases(given.data, name)]
    cases += [case for name in given.sets for case in question_sets.cases(given.data, name, True)]
    cases = [case for case in cases if not splits or case.question.split in splits]
    settings = resolve(read_settings(given.settings) if given.settings else {})
    if given.action == "run":
        run(cases, given.run, settings)
    elif given.action == "report":
        is_fixed = given.split == "test" or given.settings
        rules = rules_for(settings.vlm) if is_fixed else None
        report(cases, given.run, given.beside, rules, given.without)
    else:
        saved = records(given.run)
        rules = fit_rules([labelled(c, saved[c.key]) for c in cases if c.key in saved], START)
        SHIPPED.write_text(rules.model_dump_json(indent=1) + "\n")


if __name__ == "__main__":
    main()
