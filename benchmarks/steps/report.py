"""Puts benchmarks/results.json into docs/performance.md, as its table and its chart."""

import json
import re
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

ROOT = Path(__file__).resolve().parents[2]
HEADINGS = (
    "Workload",
    "Fastest peer",
    "Its seconds",
    "Our seconds",
    "Times as fast",
    "Peak GB, ours / leanest peer",
    "First step, s, ours / its",
    "Fraction of the matmul rate",
)
Duels = dict[str, dict[str, Any]]  # by peer
Results = dict[str, dict[str, dict[str, Duels]]]  # by machine, workload and precision


def with_peers(duels: Duels) -> Duels:
    return {name: duel for name, duel in duels.items() if "share_of_limit" in duel}


def row(title: str, duels: Duels) -> list[str]:
    name, duel = min(duels.items(), key=lambda item: item[1]["ratio"])
    ours, peer = duel["ours"], duel["peer"]
    peaks = {side: [each[side]["peak_gb"] for each in duels.values()] for side in ("ours", "peer")}
    return [
        title,
        name,
        *("{seconds:.2f} ({fastest:.2f} to {slowest:.2f})".format(**side) for side in (peer, ours)),
        f"**{duel['ratio']:.2f}**",
        f"{max(peaks['ours']):.1f} / {min(peaks['peer']):.1f}",
        f"{ours['first_step']:.0f} / {peer['first_step']:.0f}",
        "{share_of_limit:.0%} of {limit_gflops} GFLOP/s".format(**duel) if "limit" in duel else "",
    ]


def table(results: Results) -> str:
    """Of the machine that was measured last."""
    rows = [HEADINGS, ["---"] * len(HEADINGS)]
    for workload, precisions in [*results.values()][-1].items():
        for precision, duels in precisions.items():
            own = {name: duel for name, duel in duels.items() if name == "our-float32"}
            rows += [row(f"{workload}, {precision}", some) for some in (with_peers(duels), own) if some]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in rows)


def bars(precisions: dict[str, Duels]) -> dict[str, float]:
    seconds = {}
    for precision, duels in precisions.items():
        if ranked := sorted(with_peers(duels).items(), key=lambda item: item[1]["ratio"]):
            seconds[f"xlnet-tf2, {precision}"] = ranked[0][1]["ours"]["seconds"]
            seconds |= {f"{name}, {precision}": duel["peer"]["seconds"] for name, duel in ranked}
    return seconds


def chart(results: Results) -> Figure:
    machine, workloads = [*results.items()][-1]
    panels = {
        f"{workload}\n{machine}": seconds
        for workload, precisions in workloads.items()
        if (seconds := bars(precisions))
    }
    lines = -(-len(panels) // 2)
    figure = Figure(figsize=(11, 3 * lines), layout="constrained")
    for number, (title, seconds) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(lines, 2, number)
        colours = ["tab:blue" if name.startswith("xlnet") else "silver" for name in seconds]
        axes.bar_label(axes.barh(list(seconds), list(seconds.values()), color=colours), fmt=" %.1f", size=8)
        axes.set_title(title, size=9)
        axes.set(xlabel="seconds a step", xlim=(0, 1.15 * max(seconds.values())))
        axes.tick_params(labelsize=8)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def main() -> None:
    results = json.loads((ROOT / "benchmarks/results.json").read_text())
    page = ROOT / "docs/performance.md"
    page.write_text(re.sub(r"(?m)^\| Workload \| Fastest peer.*(\n\|.*)*", table(results), page.read_text()))
    chart(results).savefig(page.with_suffix(".png"), dpi=90)


if __name__ == "__main__":
    main()
