"""What the embedded model answers, on the real default model."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from coquina.models.embedded import Labeller, LocalModel

LABELS = {
    "billing": "Charges, payments and invoices",
    "delivery": "A parcel that is late or lost",
    "login": "Cannot sign in, or forgot the password",
}
TICKETS = {
    "I was charged twice on my last invoice": "billing",
    "Why did my payment go up this month?": "billing",
    "My parcel is a week late": "delivery",
    "The courier lost my package": "delivery",
    "I forgot my password": "login",
    "It will not let me sign in to my account": "login",
}
MANY = [f"{opening} {text}" for text in TICKETS for opening in ("Hi.", "Help!", "Sorry,", "So")]
SMALL_TALK = [
    f"{who} {what} {when}."
    for who in ("My sister", "Our neighbour", "An old friend", "The whole family")
    for what in ("walked along the coast", "baked an apple pie", "painted the garden shed")
    for when in ("last weekend", "during the holidays", "while it rained", "in early spring")
]


class Cancelled(Exception):
    pass


@pytest.fixture(scope="module")
def labeller() -> Labeller:
    return LocalModel().learn(LABELS)


def labels_of(labeller: Labeller, texts: list[str]) -> list[str]:
    return [guess.label for guess in labeller.label(texts)]


def test_plain_tickets_are_right_and_sure(labeller: Labeller) -> None:
    guesses = labeller.label(list(TICKETS))

    assert [guess.label for guess in guesses] == list(TICKETS.values())
    assert all(guess.sure and 0.5 <= guess.confidence <= 1 for guess in guesses)


@pytest.mark.parametrize(("text", "label"), TICKETS.items())
def test_a_job_of_one_row(labeller: Labeller, text: str, label: str) -> None:
    assert labels_of(labeller, [text]) == [label]


def test_a_job_of_no_rows(labeller: Labeller) -> None:
    assert labeller.label([]) == []


def test_absent_labels_are_not_given_rows(labeller: Labeller) -> None:
    texts = [f"My parcel of {goods} is late" for goods in ("books", "tea", "shoes", "toys", "ink")]
    texts += [text.replace("is late", "never came") for text in texts]

    assert set(labels_of(labeller, texts)) == {"delivery"}


def test_names_alone_teach() -> None:
    labeller = LocalModel().learn({"lostParcel": "", "PASSWORD_RESET": "", "double-charge": ""})

    assert labels_of(labeller, ["I forgot my password", "I was charged twice"]) == [
        "PASSWORD_RESET",
        "double-charge",
    ]


def test_descriptions_teach_meaningless_names() -> None:
    labeller = LocalModel().learn({"Q1": LABELS["delivery"], "Q2": LABELS["login"]})

    assert labels_of(labeller, ["I forgot my password", "My parcel is late"]) == ["Q2", "Q1"]


def test_examples_teach_meaningless_names() -> None:
    codes = {"billing": "A", "delivery": "B", "login": "C"}
    examples = [(text, codes[label]) for text, label in TICKETS.items()]
    labeller = LocalModel().learn(dict.fromkeys("ABC", ""), examples)

    texts = ["Reset my password", "You overcharged me", "Where is my package?"]
    assert labels_of(labeller, texts) == ["C", "A", "B"]


def test_a_label_with_examples_does_not_swallow_the_others() -> None:
    examples = [(text, "billing") for text in MANY[:8]]

    assert labels_of(LocalModel().learn(LABELS, examples), list(TICKETS)) == list(TICKETS.values())


def test_an_example_with_an_unknown_label_is_refused_without_quoting_it() -> None:
    with pytest.raises(ValueError, match="Example 2") as raised:
        LocalModel().learn(LABELS, [("Late again", "delivery"), ("billing", "I am Ann Lee")])

    assert "Ann" not in str(raised.value)


def test_no_labels_is_refused() -> None:
    with pytest.raises(ValueError, match="no labels"):
        LocalModel().learn({})


def test_a_single_label_is_sure_only_of_its_own_texts() -> None:
    guesses = LocalModel().learn({"login": LABELS["login"]}).label(["I cannot sign in", "Nice pie"])

    assert [guess.sure for guess in guesses] == [True, False]


@pytest.mark.parametrize(
    "text",
    [
        "",
        " \n",
        "???",
        "48213",
        "\ud800",
        "xqzv plorf wkjh asdfgh",
        "x" * 5000,
        "Jupiter has dozens of moons",
        "Ich habe mein Passwort vergessen und der Login geht nicht",
        "No puedo hacer login con mi password",
        "Я забыл пароль",
        "我忘记了密码",
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_what_it_cannot_read_or_place_is_not_sure(labeller: Labeller, text: str) -> None:
    assert not labeller.label([text, *TICKETS])[0].sure


def test_a_catch_all_takes_unrelated_texts_only() -> None:
    labeller = LocalModel().learn({**LABELS, "other": ""})

    texts = [*TICKETS, "Jupiter has dozens of moons", "My sister baked an apple pie"]
    assert labels_of(labeller, texts) == [*TICKETS.values(), "other", "other"]


@pytest.mark.parametrize("names", [("positive", "negative"), ("praise", "complaint")])
@pytest.mark.parametrize("example_count", [0, 2, 6])
def test_a_task_of_tone_is_rarely_wrong_yet_sure(
    names: tuple[str, str], example_count: int
) -> None:
    good, bad = names
    rows = [
        (f"The {thing} {verdict}", label)
        for thing in ("hotel", "soup", "laptop", "film", "haircut", "concert")
        for verdict, label in (
            ("was not bad at all", good),
            ("was not good at all", bad),
            ("beat my expectations", good),
            ("missed my expectations", bad),
            ("is worth every penny", good),
            ("is not worth a penny", bad),
        )
    ]
    examples = rows[::7][:example_count]
    guesses = LocalModel().learn(dict.fromkeys(names, ""), examples).label([t for t, _ in rows])

    missed = [g for g, (_, label) in zip(guesses, rows, strict=True) if g.label != label]
    assert sum(guess.sure for guess in missed) <= 0.11 * len(rows)


@pytest.mark.slow
@pytest.mark.parametrize("joint", ["\n\n", " "])
@pytest.mark.parametrize("position", [0, 20, len(SMALL_TALK)])
def test_a_long_text_is_labelled_by_its_point(
    labeller: Labeller, joint: str, position: int
) -> None:
    texts = [joint.join([*SMALL_TALK[:position], f"{t}.", *SMALL_TALK[position:]]) for t in TICKETS]

    assert labels_of(labeller, texts) == list(TICKETS.values())


def test_a_long_text_without_punctuation_is_read_to_its_end(labeller: Labeller) -> None:
    chatter = " ".join(SMALL_TALK).replace(".", "")

    assert labels_of(labeller, [f"{chatter} I forgot my password and cannot sign in"]) == ["login"]


def test_long_examples_teach_by_their_point() -> None:
    chatter = [" ".join(SMALL_TALK[start::6]) for start in range(6)]
    examples = [(f"{chatter[n]}\n\n{text}", TICKETS[text]) for n, text in enumerate(TICKETS)]
    texts = [f"{chatter[-1 - n]}\n\n{text}" for n, text in enumerate(TICKETS)]

    assert labels_of(LocalModel().learn(LABELS, examples), texts) == list(TICKETS.values())


def test_order_and_repeats_change_nothing() -> None:
    examples = list(TICKETS.items())
    forwards = LocalModel().learn(LABELS, examples).label(MANY)
    backwards = LocalModel().learn(dict(reversed(LABELS.items())), examples[::-1])

    assert backwards.label(MANY[::-1] + MANY[:3]) == forwards[::-1] + forwards[:3]


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
@pytest.mark.parametrize("cores", [1, None], ids=["one core", "all cores"])
def test_another_process_agrees(labeller: Labeller, monkeypatch, cores) -> None:
    monkeypatch.delenv("OPENBLAS_NUM_THREADS")
    script = (
        "import os, pickle, sys\n"
        f"os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:{cores}])\n"
        "model, labels, texts = pickle.load(sys.stdin.buffer)\n"
        "pickle.dump(model.learn(labels).label(texts), sys.stdout.buffer)"
    )
    job = pickle.dumps((LocalModel(), LABELS, MANY))
    done = subprocess.run(
        [sys.executable, "-c", script], input=job, capture_output=True, check=True
    )

    assert pickle.loads(done.stdout) == labeller.label(MANY)


def test_jobs_on_several_threads_do_not_affect_each_other(labeller: Labeller) -> None:
    jobs = [MANY, SMALL_TALK, MANY[:5], MANY]
    one_by_one = [labeller.label(job) for job in jobs]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(labeller.label, jobs)) == one_by_one


def test_progress_adds_up_to_the_rows_given() -> None:
    learned: list[int] = []
    labelled: list[int] = []

    labeller = LocalModel().learn(LABELS, [*TICKETS.items()] * 2, learned.append)
    labeller.label(MANY + MANY[:2], labelled.append)

    assert (sum(learned), sum(labelled)) == (2 * len(TICKETS), len(MANY) + 2)


def test_progress_can_cancel_inside_one_long_text(labeller: Labeller) -> None:
    reports: list[int] = []

    def cancel(done: int) -> None:
        reports.append(done)
        raise Cancelled

    with pytest.raises(Cancelled):
        labeller.label([" ".join(f"This is sentence number {n}." for n in range(5000))], cancel)

    assert reports == [0]
