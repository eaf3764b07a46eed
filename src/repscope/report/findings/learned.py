"""What training changed, and what the architecture does alone: each model beside its twin."""

from collections.abc import Callable, Iterator

import pandas as pd

from repscope.inference.estimates import NOTABLE, best_of_both, beyond_twin
from repscope.report.findings.words import Finding, capital, change, listing, place, score

MOST_NAMED = 3  # measures in a sentence, and models in a finding
HIGH = 0.5  # a tolerance, or a score above chance, that is worth explaining
type Sentences = Callable[[str, pd.DataFrame], list[str]]


def findings(table: pd.DataFrame) -> Iterator[Finding]:
    """From a table of `estimates`."""
    decoded, tolerated = table["analysis"] == "decode", table["kind"] == "tolerance"
    yield from each_model("What can be read out", table, decoded, _readable)
    yield from each_model("What training changed in the units", table, tolerated, _tolerant)
    yield from each_model("What the architecture does alone", table, decoded | tolerated, _alone)


def each_model(
    topic: str, table: pd.DataFrame, shown: pd.Series, say: Sentences
) -> Iterator[Finding]:
    """One model gets all its sentences, and several get their first. `shown` marks the evidence."""
    said = [say(str(model), own) for model, own in table.groupby("model") if shown[own.index].any()]
    if said := [sentences for sentences in said if sentences][:MOST_NAMED]:
        text = " ".join(said[0] if len(said) == 1 else (sentences[0] for sentences in said))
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
        text += ", which shows no learning"
    more = []
    if is_learned.iloc[0]:
        own = rows[(rows["term"] == first["term"]) & (rows["stimuli"] == first["stimuli"])]
        ahead = own[beyond_twin(own.assign(**first[["twin", "twin_low", "twin_high"]])) > 0]
        more.append(f"it first beats the twin's best at {place(ahead['layer'].iloc[0])}")
    others = best.iloc[1:][is_learned.iloc[1:]].head(2)
    if len(others):
        gains = (f"{x.term} ({score(x)} against {score(x, x.twin)})" for x in others.itertuples())
        more.append(f"training {'also ' * bool(more)}helps to read {listing(gains)}")
    return [f"{text}.", *([f"{capital(', and '.join(more))}."] if more else [])]


def _largest_gaps(rows: pd.DataFrame) -> pd.DataFrame:
    """For each change, the layer at which its tolerance is most clearly unlike the twin's."""
    rows = rows[rows["kind"] == "tolerance"].dropna(subset="twin")
    rows = rows.assign(gap=beyond_twin(rows)).sort_values("gap", key=abs, ascending=False)
    return rows[rows["gap"] != 0].drop_duplicates("term")


def _tolerant(model: str, rows: pd.DataFrame) -> list[str]:
    if rows.loc[rows["kind"] == "tolerance", "twin"].isna().all():
        return []
    gaps, sentences = _largest_gaps(rows), []
    if gaps.empty:
        return [f"No tolerance of {model}'s units is clearly unlike its shuffled twin's."]
    for is_more, own in gaps.groupby(gaps["gap"] > 0, sort=False):
        parts = [
            f"{change(x.term)} ({x.value:z.2f} against {x.twin:z.2f}, at {place(x.layer)})"
            for x in own.head(MOST_NAMED - bool(sentences)).itertuples()
        ]
        way = f"{'more' if is_more else 'less'} tolerant"
        sentences.append(
            f"It is {way} of {listing(parts)}."
            if sentences
            else f"The median unit of {model} is {way} than its shuffled twin's of {listing(parts)}."
        )
    decoded = best_of_both(rows[rows["analysis"] == "decode"]).dropna(subset="twin")
    if len(decoded) and not (beyond_twin(decoded) > 0).any():
        doubt = (
            ", but as decoding shows no learning, that may come from how its weights were drawn."
        )
        return [sentences[0].removesuffix(".") + doubt]
    return sentences


def _alone(model: str, rows: pd.DataFrame) -> list[str]:
    """What is high in the model, and about as high in its twin."""

    def matched(rows: pd.DataFrame) -> pd.DataFrame:
        is_near = rows["value"] - rows["twin"] < rows["kind"].map(NOTABLE).astype(float)
        is_high = rows[["value", "twin"]].min(axis=1) - rows["chance"].fillna(0) >= HIGH
        return rows[is_near & is_high].head(MOST_NAMED)

    def pair(row: tuple) -> str:
        return f"{score(row, row.twin)} against {score(row)}"  # type: ignore[attr-defined]

    tolerated, sentences = rows[rows["kind"] == "tolerance"], []
    last = tolerated[tolerated["depth"] == tolerated["depth"].max()].drop_duplicates("term")
    if len(alike := matched(last.sort_values("value", ascending=False))):
        parts = (f"{change(x.term)} ({pair(x)})" for x in alike.itertuples())
        sentences.append(
            f"At {place(alike['layer'].iloc[0])}, the shuffled twin of {model} is about as tolerant "
            f"as the model, or more, of {listing(parts)}."
        )
    if len(alike := matched(best_of_both(rows[rows["analysis"] == "decode"]))):
        parts = (f"{x.term} ({pair(x)})" for x in alike.itertuples())
        sentences.append(f"It takes no training to read {listing(parts)} from the twin of {model}.")
    return sentences
