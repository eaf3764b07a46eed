"""Time every noun through Python and the command, in order of distance from the hardware's limit.

The limit is the time of the forward and backward passes that the job made, each at the best rate
of its layer: full batches in the cheapest precision, on every thread. No other benchmark uses
these models, whose weights are random. A command's time includes starting Python and the report.

    python benchmarks/nouns.py [NOUN ...]
"""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import torch

import repscope as rs
from repscope.models.evaluator import Evaluator
from repscope.models.forward import Forward

SMALL, LARGE = "regnetx_002", "resnet34"


def jobs(small: rs.Model, large: rs.Model, stored: Path) -> list[tuple]:
    """Each job's description, its call, and its command."""
    small_, large_, quick = f"{SMALL} --untrained", f"{LARGE} --untrained", {"effort": "quick"}
    result, views = rs.open(stored), rs.stimuli.meshes("chairs", styles=4, size=224)
    chairs, photos = rs.stimuli.meshes("chairs", styles=24), stored.parent / "png"
    other = stored.with_name("other.nc")
    rs.save(rs.tuning(small, "s2", range(4), effort="quick"), other)
    return [
        ("layers", lambda: rs.load(LARGE, pretrained=False).layers(), f"layers {large_}"),
        ("optimal, 4 units", lambda: rs.optimal(small, "s1", range(4)),
         f"optimal {small_} -l s1 --units 0:4 -o OUT"),
        ("optimal, 32 units", lambda: rs.optimal(large, "layer2"),
         f"optimal {large_} -l layer2 -o OUT"),
        ("tuning, 4 units", lambda: rs.tuning(small, "s1", range(4)),
         f"tuning {small_} -l s1 --units 0:4 -o OUT"),
        ("tuning, 32 units", lambda: rs.tuning(large, "layer1"),
         f"tuning {large_} -l layer1 -o OUT"),
        ("population, 2 references", lambda: rs.population(small, "s1", 2),
         f"population {small_} -l s1 --references 2 -o OUT"),
        ("population, 16 references", lambda: rs.population(large, "layer1"),
         f"population {large_} -l layer1 -o OUT"),
        ("diverse, 4 units", lambda: rs.diverse(large, "layer1", range(4)),
         f"diverse {large_} -l layer1 --units 0:4 -o OUT"),
        ("evaluate, 140 stimuli", lambda: rs.evaluate(result, small, "s1"),
         f"evaluate {stored} {small_} -l s1 -o OUT"),
        ("export, 140 stimuli", lambda: rs.export(result, small, photos),
         f"export {stored} {small_} -o OUT"),
        ("factors, 144 images", lambda: rs.factors(small, views, small.stages()),
         f"factors {small_} --meshes chairs --styles 4 -o OUT"),
        ("factors, 864 images", lambda: rs.factors(large, chairs, large.stages()),
         f"factors {large_} --meshes chairs --styles 24 -o OUT"),
        ("survey, 256 crops", lambda: rs.survey(small, small.stages()),
         f"survey {small_} -o OUT"),
        ("activations, 144 images", lambda: rs.activations(small, views, "s4"),
         f"activations {small_} --meshes chairs --styles 4 -l s4 -o OUT"),
        ("decode, 144 images", lambda: rs.decode(small, views, small.stages()),
         f"decode {small_} --meshes chairs --styles 4 -o OUT"),
        ("similarity, 144 images", lambda: rs.similarity(small, large, images=views),
         f"similarity {SMALL}@untrained {LARGE}@untrained --meshes chairs --styles 4 -o OUT"),
        ("visualize, 4 units", lambda: rs.visualize(large, "layer2", range(4)),
         f"visualize {large_} -l layer2 --units 0:4 -o OUT"),
        ("invert, 2 references", lambda: rs.invert(large, "layer1", 2),
         f"invert {large_} -l layer1 --images 2 -o OUT"),
        ("neighbors, 144 views", lambda: rs.neighbors(small, views, photos, "s4"),
         f"neighbors {small_} --queries {photos} --meshes chairs --styles 4 -l s4 -o OUT"),
        ("profile, 2 stages", lambda: rs.profile(small, layers=["s1", "s2"], **quick),
         f"profile {small_} -l s1 -l s2 --effort quick -o OUT"),
        ("compare, 4 units a side", lambda: rs.compare(result, rs.open(other)),
         f"compare {stored} {other} -o OUT"),
        ("render, 144 images", None, "render --meshes chairs --styles 4 -o OUT"),
        ("report", None, f"report {stored.parent}"),
    ]  # fmt: skip


def seconds(call, *arguments, **named) -> float:
    start = time.perf_counter()
    call(*arguments, **named)
    return time.perf_counter() - start


def with_limit(call) -> tuple[float, float]:
    """A call's seconds, and those of its passes alone."""
    rows, examples = Counter(), {}

    def counting(owner):
        method = owner.__call__

        def counted(self, inputs, *rest, **named):
            rows[self, inputs.requires_grad] += len(inputs)
            examples[self, inputs.requires_grad] = (inputs[:1].detach(), *rest[:1])
            return method(self, inputs, *rest, **named)

        return patch.object(owner, "__call__", counted)

    def one_pass(owner, batch, *rest):
        found = owner(batch, *rest)
        if batch.requires_grad:
            torch.autograd.grad(found[:, 0].sum(), batch)

    with counting(Evaluator), counting(Forward):
        taken = seconds(call)
    threads, limit = torch.get_num_threads(), 0.0
    torch.set_num_threads(1)
    for (owner, backward), (first, *rest) in examples.items():
        count = rows[owner, backward]
        batch = torch.cat([first] * min(owner.batch_size, count)).requires_grad_(backward)
        rest += owner.precisions[-1:] if isinstance(owner, Evaluator) else []
        fastest = min(seconds(one_pass, owner, batch, *rest) for _ in range(3))
        limit += fastest / len(batch) * count / threads
    torch.set_num_threads(threads)
    return taken, limit


def command(line: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        words = [sys.executable, "-m", "repscope", *line.replace("OUT", folder).split()]
        return seconds(subprocess.run, words, check=True, capture_output=True)


def main() -> None:
    small, large = (rs.load(name, pretrained=False) for name in (SMALL, LARGE))
    start = min(
        seconds(subprocess.run, [sys.executable, "-c", "import torch, timm"]) for _ in "123"
    )
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        stored = Path(folder, "tuning.nc")
        rs.save(rs.tuning(small, "s1", range(4), effort="quick"), stored)
        for name, call, line in jobs(small, large, stored):
            if name.partition(",")[0] in sys.argv[1:] or not sys.argv[1:]:
                taken, limit = with_limit(call) if call else (0, 0)
                whole = command(line)
                cells = [f"{taken:.1f}" if call else "-", f"{whole:.1f} ({whole / start:.1f}x)"]
                cells += [f"{limit:.2f}", f"{taken / limit:.1f}x"] if limit else ["-", "-"]
                print(name, *cells, file=sys.stderr)  # progress: the table waits to be sorted
                lines.append((limit and taken / limit, f"| {name} | {' | '.join(cells)} |"))
    print(f"`import torch, timm` takes {start:.1f} s. A small job's target is twice that.\n")
    print("| job | Python, s | command, s (over the import) | limit, s | over the limit |")
    print("| --- " * 5 + "|", *(line for _, line in sorted(lines, reverse=True)), sep="\n")


if __name__ == "__main__":
    main()
