"""What training changed, and what the architecture does alone: each model beside its twin."""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from repscope.inference.estimates import NOTABLE, OF_TWIN, best_of_both, beyond_twin
from repscope.inference.measured import count
from repscope.report.findings.words import Finding, capital, change, listing, place, score

MOST_NAMED = 3  # measures in a sentence, and models in a finding
HIGH = 0.5  # a tolerance, or a score above chance, that is worth explaining
NEARLY = 0.8  # of that, which the twin must reach
LOST = 0.25  # of a score, beyond both intervals
type Sentences = Callable[[str, pd.DataFrame], list[str]]


def findings(table: pd.DataFrame) -> Iterator[Finding]:
    """From a table of `estimates`."""
    decoded, tolerated = table["analysis"] == "decode", table["kind"] == "tolerance"
    yield from each_model("What can be read out", table, decoded, _readable)
    yield from each_model("What training changed in the units", table, tolerated, _tolerant)
    yield from each_model("What it discards", table, decoded, _discarded)
    yield from each_model("What the architecture does alone", table, decoded | tolerated, _alone)


def each_model(
    topic: str, table: pd.DataFrame, shown: pd.Series, say: Sentences
) -> Iterator[Finding]:
    """One model gets all its sentences, and several get their first. `shown` marks the evidence."""
    said = [say(str(model), own) for model, own in table.groupby("model") if shown[own.index].any()]
    if said := [sentences for sentences in said if sentences]:
        text = " ".join(said[0] if len(said) == 1 else (own[0] for own in said[:MOST_NAMED]))
        if rest := len(said[MOST_NAMED:]):
            text += f" The evidence has {count(rest, 'more model')}."
        columns = ["model", "measure", "layer", "value", "low", "high", "twin", "pixels", "chance"]
        evidence = table[shown].sort_values(["model", "measure"], kind="stable")[columns]
        yield Finding(topic, text, evidence.dropna(axis=1, how="all").reset_index(drop=True))


def _readable(model: str, rows: pd.DataFrame) -> list[str]:
    best = best_of_both(rows := rows[rows["analysis"] == "decode"])
    first, is_learned = best.iloc[0], beyond_twin(best) > 0
    controls = {
        "at best {} from its shuffled twin": first["twin"],
        "{} from the pixels": first["pixels"],
    }
    controls["{} by chance"] = first["chance"] if first["kind"] == "accuracy" else None
    known = [text.format(score(first, x)) for text, x in controls.items() if pd.notna(x)]
    held = first["held_out"]
    unseen = {"style": "objects", "object": "objects", "stimuli": "images", "trials": "trials"}
    text = (
        f"From {place(first['layer'])} of {model}, a linear read-out of {first['term']} scores "
        f"{score(first)} on new {unseen.get(held, f'levels of {held}')}"
        + (f", against {listing(known)}" if known else "")
    )
    if pd.notna(first["twin"]) and not is_learned.iloc[0]:
        is_ahead = first["value"] - first["twin"] >= NOTABLE[first["kind"]]
        text += (
            ", but its lead over the twin is not sure" if is_ahead else ", which shows no learning"
        )
    more = []
    if is_learned.iloc[0]:
        own = rows[(rows["term"] == first["term"]) & (rows["stimuli"] == first["stimuli"])]
        ahead = own[beyond_twin(own.assign(**first[OF_TWIN])) > 0]
        more.append(f"it first clearly beats the twin's best at {place(ahead['layer'].iloc[0])}")
    others = best.iloc[1:][is_learned.iloc[1:]].head(2)
    if len(others):
        gains = (f"{x.term} ({score(x)} against {score(x, x.twin)})" for x in others.itertuples())
        more.append(f"training {'also ' * bool(more)}helps to read {listing(gains)}, at best")
    return [f"{text}.", *([f"{capital(', and '.join(more))}."] if more else [])]


def _largest_gaps(rows: pd.DataFrame) -> pd.DataFrame:
    """For each change, the layer at which its tolerance is most clearly unlike the twin's."""
    rows = rows[rows["kind"] == "tolerance"].dropna(subset="twin")
    rows = rows.assign(gap=beyond_twin(rows)).sort_values("gap", key=abs, ascending=False)
    return rows[rows["gap"] != 0].drop_duplicates("term")


def _tolerant(model: str, rows: pd.DataFrame) -> list[str]:
    if rows.loc[rows["kind"] == "tolerance", "twin"].isna().all():
        return []
    gaps, sentences = _largest_gaps(rows), list[str]()
    if gaps.empty:
        return [f"No tolerance of {model}'s units is clearly unlike its shuffled twin's."]
    for is_more, own in gaps.groupby(gaps["gap"] > 0, sort=False):
        own = own.head(MOST_NAMED - bool(sentences))
        places = [f" at {place(layer)}" for layer in own["layer"]]
        where = places[0] if len(set(places)) == 1 else ""
        parts = [
            f"{change(x.term)} ({score(x)} against {score(x, x.twin)}{'' if where else at})"
            for x, at in zip(own.itertuples(), places, strict=True)
        ]
        subject = "it" if sentences else f"the median unit of {model}"
        way = ("better" if is_more else "worse") + ("" if sentences else " than its twin's does")
        opening = f"{where.strip()}, {subject}" if where else subject
        sentences.append(f"{capital(opening)} tolerates {listing(parts)} {way}.")
    decoded = best_of_both(rows[rows["analysis"] == "decode"]).dropna(subset="twin")
    if len(decoded) and not (beyond_twin(decoded) > 0).any():
        doubt = ", but decoding shows no learning, so that may be how its weights were drawn."
        return [sentences[0].removesuffix(".") + doubt]
    return sentences


def _discarded(model: str, rows: pd.DataFrame) -> list[str]:
    """The factor that the last layer loses most of."""
    rows, losses = rows[rows["analysis"] == "decode"], []
    for best in best_of_both(rows).itertuples():
        last = rows[(rows["term"] == best.term) & (rows["stimuli"] == best.stimuli)].iloc[-1]
        losses.append((best.low - last["high"], best, last))
    loss, best, last = max(losses, key=lambda each: each[0])
    if not loss >= LOST:
        return []
    twin = f", where the twin has {score(last, last['twin'])}" if pd.notna(last["twin"]) else ""
    return [
        f"In {model}, {best.term} is read best from {place(best.layer)} ({score(best)}), and "
        f"falls to {score(last)} at {place(last['layer'])}{twin}."
    ]


def _alone(model: str, rows: pd.DataFrame) -> list[str]:
    """What is high in the model, and nearly as high in its twin."""

    def matched(rows: pd.DataFrame) -> pd.DataFrame:
        own, twin = (rows[name] - rows["chance"].fillna(0) for name in ("value", "twin"))
        return rows[(own >= HIGH) & (twin >= NEARLY * own)].head(MOST_NAMED)

    def pair(row: Any) -> str:
        return f"({score(row, row.twin)} against {score(row)})"

    sentences = []
    if len(alike := matched(best_of_both(rows[rows["analysis"] == "decode"]))):
        parts = listing(f"{x.term} {pair(x)}" for x in alike.itertuples())
        pixels = [score(x, x.pixels) for x in alike.dropna(subset="pixels").itertuples()]
        plain = f", and the pixels have {listing(pixels)}" if pixels else ""
        sentences.append(
            f"The shuffled twin of {model} already has most of its score for {parts}{plain}."
        )
    tolerated = rows[rows["kind"] == "tolerance"].dropna(subset="twin")
    medians = tolerated.groupby("layer", sort=False)[["twin", "value"]].median()
    last = tolerated[tolerated["layer"].isin(medians.index[-1:])].drop_duplicates("term")
    twin = "the twin" if sentences else f"the shuffled twin of {model}"
    if len(alike := matched(last.sort_values("value", ascending=False))):
        parts = listing(f"{change(x.term)} {pair(x)}" for x in alike.itertuples())
        sentences.append(
            f"At {place(medians.index[-1])}, {twin} has most of its tolerance of {parts}, or more."
        )
    elif len(medians) > 1:
        start, end = medians.iloc[0], medians.iloc[-1]
        sentences.append(
            f"From {place(start.name)} to {place(end.name)}, the typical tolerance in {twin} goes "
            f"from {start['twin']:z.2f} to {end['twin']:z.2f}, and in the model from "
            f"{start['value']:z.2f} to {end['value']:z.2f}."
        )
    return sentences
