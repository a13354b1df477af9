"""How `vlm` fits all that follows `focus`, measures it, and picks what answers each question."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial

from lookwhere.core.records import Question
from lookwhere.data.folds import family_of, sample
from lookwhere.data.repeated import heading_of
from lookwhere.evaluation.held_out import Comparison, Outcome, Summary, outcomes_of
from lookwhere.evaluation.metrics import credit
from lookwhere.looking import counting
from lookwhere.looking.classifier import commonest_answers
from lookwhere.looking.fitting import LabelledQuestion, cross_validate, fit_rules
from lookwhere.looking.model import PretrainedModel
from lookwhere.looking.routing import Route, RoutedModel, untrained_beside
from lookwhere.looking.training import ASKED, adapted, can_cross_validate, learn, starting_rules
from lookwhere.methods import shortcut
from lookwhere.methods.folds import Fold, cross_train
from lookwhere.methods.job import Job
from lookwhere.networks.calibration import FEWEST
from lookwhere.networks.trained import TrainedModel
from lookwhere.scenes.maker import SceneMaker
from lookwhere.structure.kinds import kind_of

ENOUGH = 100  # of val's questions, or for each repeated one, to do without cross-validation
MOST_TYPES = 10  # rows of a summary of questions that vary

Outcomes = Mapping[Question, Outcome]


def fit(job: Job, focus: TrainedModel) -> tuple[PretrainedModel | RoutedModel, Summary]:
    model = adapted(
        PretrainedModel(job.settings, focus.scenes), job.dataset, job.training, job.train
    )
    model.training = learn(model, job.dataset, focus, job.training, for_probe(job, model.scenes))
    after = _fit_rules(job, model)
    untrained = untrained_beside(model)
    before = outcomes_of(untrained, job.dataset, list(after))
    if counted := _counted(job, model.scenes, job.validation):
        after |= outcomes_of(model, job.dataset, sample(counted, ASKED))
        untaught = untrained_beside(model, SceneMaker(job.settings))
        before |= shortcut.trial(job, untaught, [counted])
    if not job.repeated:
        types = _by_type([*job.training, *job.validation])
        rows = [_comparison(job, name, labels, before, after) for name, labels in types.items()]
        return model, Summary(rows)

    classifiers, routes, rows = {}, [], []
    for key, labels in job.repeated.items():
        if shortcut.may_classify(job, labels):
            classified = shortcut.classify(job, focus.encoder, labels)
            if won_trial := labels[0] in job.unboxed:
                before |= shortcut.trial(job, untrained, [labels])
            if won_trial or shortcut.beats(classified, before, after):
                classifiers[key] = classified.classifier
                after |= classified.outcomes
        row = _comparison(job, heading_of(labels[0]), labels, before, after)
        answers = commonest_answers(job.trained(labels))
        route = partial(Route, text=labels[0].text, choices=labels[0].choices, answers=answers)
        if key in classifiers:
            routes.append(route(by="classifier"))
        elif _counted(job, model.scenes, labels[:1]):
            routes.append(route(by="rule"))  # which leaves it to the boxes
        elif reason := _reason_to_keep_untrained(row, answers):
            routes.append(route(by="untrained"))
            row = replace(row, kept_untrained=reason)
        else:
            routes.append(route(by="rule"))
        rows.append(row)
    return RoutedModel(model, routes, classifiers), Summary(rows)


def for_probe(job: Job, maker: SceneMaker) -> list[Question]:
    """Choices are answered without the probe, so they teach it only for other questions' sake."""
    questions = _for_rule(job, maker, job.training)
    if job.repeated or all(question.choices for question in questions):
        questions = [question for question in questions if not question.choices]
    return sample(questions, job.settings.vlm.probe)


def _counted(job: Job, maker: SceneMaker, questions: Sequence[Question]) -> list[Question]:
    """Those that a taught detector's boxes answer alone."""
    rows = counting.by_boxes(maker, [job.query(question) for question in questions])
    return [questions[row] for row in rows]


def _for_rule(job: Job, maker: SceneMaker, questions: Sequence[Question]) -> list[Question]:
    """Those that need the pretrained model."""
    others = job.unboxed.union(_counted(job, maker, questions))
    return [question for question in questions if question not in others]


def _fit_rules(job: Job, model: PretrainedModel) -> dict[Question, Outcome]:
    """Give the model its rules, and say how each question fares under those fitted without it."""
    assert model.training
    focus, most = model.training.focus, max(ASKED, job.settings.vlm.probe // 6)
    validation = sample(_for_rule(job, model.scenes, job.validation), most)
    folds = [Fold(focus, job.training, validation)]
    is_small = len(job.validation) < ENOUGH * max(len(job.repeated), 1)
    if is_small and can_cross_validate(job.dataset, job.settings):
        wanted = set(job.training) - job.unboxed
        folds += cross_train(job, focus, wanted, max(ASKED - len(validation), 0))

    labelled, probed = {}, for_probe(job, model.scenes)
    for network, training, held_out in folds:
        judge = copy(model)
        if network is not focus:
            seen = set(training)
            shown = [question for question in probed if question in seen]
            judge.training = learn(model, job.dataset, network, training, shown)
        for row, case in judge.judge([job.query(question) for question in held_out]):
            question = held_out[row]
            earned = partial(credit, question=question)
            labelled[question] = LabelledQuestion.of(
                case.candidates, case.presence, earned, family_of(question)
            )
    cases, start = list(labelled.values()), starting_rules(job.settings)
    model.rules = fit_rules(cases, start)
    answers = zip(labelled, cross_validate(cases, start), strict=True)
    return {question: Outcome.of(*best, question) for question, best in answers}


def _comparison(
    job: Job, name: str, labels: Sequence[Question], before: Outcomes, after: Outcomes
) -> Comparison:
    answers = [(before.get(question), after[question]) for question in labels if question in after]
    return Comparison.of(name, job.trained(labels), answers)


def _reason_to_keep_untrained(row: Comparison, answers: Sequence[str]) -> str:
    if row.biased and len(answers) == 1:
        return "all its labels are changes to one answer"
    if row.trained is None or row.untrained is None:
        return "it has too few labels" if row.labels < FEWEST else ""
    return "training did no better" if row.trained <= row.untrained else ""


def _by_type(questions: Sequence[Question]) -> dict[str, list[Question]]:
    """By the data's own types if they are few, or else by the kind of answer wanted."""
    types, groups = {question.type for question in questions}, defaultdict(list)
    typed = all(types) and len(types) <= MOST_TYPES
    for question in questions:
        groups[question.type if typed else kind_of(question.text)].append(question)
    return dict(sorted(groups.items()))
