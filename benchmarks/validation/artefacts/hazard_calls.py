"""Null loci with each hazard must not be called, and accelerated ones with it must still be.

Strong gene conversion does speed a locus up, so its calls count only if conversion alone does not explain them.
"""

from benchmarks.validation.artefacts._genomes import birds, hazardous
from benchmarks.validation.rate_shifts._plots import panels
from benchmarks.validation.study import Outcome, Plan, Threshold


def study(plan: Plan) -> Outcome:
    genomes = {16: birds(plan)}
    if not plan.is_quick:
        genomes |= {62: hazardous(plan, 62, "st", 100, 40), 241: hazardous(plan, 241, "st", 70, 30)}
    figure, (row,) = panels(1, len(genomes), width=4)
    table: list[dict[str, str | int | float]] = []
    thresholds = []
    for (tips, (loci, _)), axes in zip(genomes.items(), row, strict=True):
        loci = loci.assign(called=loci["best_model"] == "M1")
        loci = loci.assign(left=loci["called"] & ~(loci["p_gbgc_alone"] > 0.5))
        shares = loci.groupby(["hazard", "scenario"], sort=False)[["called", "left"]].mean().unstack()
        for hazard, own in shares.iterrows():
            calls = "left" if hazard == "gbgc" else "called"
            false, kept = own[calls, "null"], own[calls, "target"] / shares[calls, "target"]["none"]
            cells = {
                "Null, called": own["called", "null"],
                "Null, without conversion": own["left", "null"],
                "Accelerated, kept": kept,
            }
            table.append({"Species": tips, "Hazard": str(hazard), **cells})
            subject = f"{hazard}, {tips} species"
            thresholds.append(Threshold(f"null loci called, {subject}", false, highest=0.08 if plan.is_quick else 0.03))
            thresholds.append(Threshold(f"calls kept, {subject}", kept, lowest=0.7 if plan.is_quick else 0.9))
        shares["left"].plot.barh(ax=axes, title=f"{tips} species", xlabel="Share called M1")
    return Outcome(table, thresholds, figure)
