"""Draws the contenders side by side."""

import matplotlib.pyplot as plt

OURS, OTHERS = "#1f6feb", "#9aa4b2"


def draw(results, path):
    panels = [
        ("1,000 subjects with 5 dependents: seconds", results["bulk"], "seconds"),
        ("The same: requests per subject", results["bulk"], "requests_per_subject"),
        ("10,000 subjects: seconds until all are guarded", results["idle"], "seconds"),
        ("The same: peak memory, MB", results["idle"], "peak_mb"),
    ]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure, axes = plt.subplots(2, 2, figsize=(9, 3.8), layout="constrained")
    for axis, (title, rows, key) in zip(axes.flat, panels, strict=True):
        values = {name: row[key] for name, row in rows.items() if key in row and name != "restart"}
        order = sorted(values, key=values.get, reverse=True)
        colours = [OURS if name == "kube-teardown" else OTHERS for name in order]
        axis.bar_label(axis.barh(order, [values[name] for name in order], color=colours), padding=3)
        axis.set_title(title, loc="left", fontsize=10)
        axis.set_xticks([])
        axis.margins(x=0.12)
        axis.tick_params(length=0)
        axis.spines[:].set_visible(False)
    figure.savefig(path, metadata={"Date": None})
