"""Persistence of a small network's hidden layer, before and after its activation, as the network trains.

    python examples/hidden_layer.py hidden-layer.html

The network learns to separate two nested circles. Before the activation, the layer is a linear image of the
input and keeps both loops. The activation may bend and close them.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import torch
from plotly.subplots import make_subplots

from lexloom.topology import Diagrams, rips_diagrams

ACTIVATIONS = {"relu": torch.relu, "sigmoid": torch.sigmoid, "tanh": torch.tanh}
COLORS = "#2f5fd0", "#d9731a"


def sample_circles(count: int, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    is_inner, angles = rng.random(count) < 0.5, rng.uniform(0, 2 * np.pi, count)
    points = np.column_stack([np.cos(angles), np.sin(angles)]) * np.where(is_inner, 0.5, 1)[:, None]
    return torch.tensor(points + rng.normal(0, 0.05, points.shape)).float(), torch.tensor(is_inner).float()


def train_network(activation: str, epochs: int, snapshots: int) -> Iterator[tuple[str, Diagrams, Diagrams]]:
    """Yield a caption, and the diagrams of the test points before and after the activation."""
    torch.manual_seed(0)
    rng, activate = np.random.default_rng(0), ACTIVATIONS[activation]
    (points, labels), (test_points, test_labels) = sample_circles(700, rng), sample_circles(300, rng)
    hidden, output = torch.nn.Linear(2, 8), torch.nn.Linear(8, 1)
    optimizer = torch.optim.Adam([*hidden.parameters(), *output.parameters()], 0.01)
    for epoch in range(epochs + 1):
        loss = torch.nn.functional.binary_cross_entropy_with_logits(output(activate(hidden(points)))[:, 0], labels)
        if epoch % max(1, epochs // snapshots) == 0:
            pre_activation = hidden(test_points).detach()
            accuracy = ((output(activate(pre_activation))[:, 0] > 0) == test_labels).float().mean()
            caption = f"epoch {epoch}: loss {loss.item():.3f}, test accuracy {accuracy:.3f}"
            yield caption, rips_diagrams(pre_activation.numpy()), rips_diagrams(activate(pre_activation).numpy())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def plot_diagrams(rows: list[tuple[str, Diagrams, Diagrams]], path: str) -> None:
    titles = [title for caption, *_ in rows for title in (f"{caption}<br>before", "", "after", "")]
    figure = make_subplots(len(rows), 4, subplot_titles=titles)
    for row, (_, *layer_diagrams) in enumerate(rows, 1):
        for column, diagrams in zip((1, 3), layer_diagrams, strict=True):
            max_death = diagrams.h0.max(initial=diagrams.h1.max(initial=0))
            figure.add_scatter(
                x=[0, max_death], y=[0, max_death], mode="lines", line_color="#b9c0cf", row=row, col=column
            )
            for bars, row_offset, color in zip((diagrams.h0, diagrams.h1), (0, len(diagrams.h0)), COLORS, strict=True):
                figure.add_scatter(x=bars[:, 0], y=bars[:, 1], mode="markers", marker_color=color, row=row, col=column)
                ends = np.column_stack([bars, np.full(len(bars), np.nan)]).ravel()
                heights = row_offset + np.arange(len(bars)).repeat(3)
                figure.add_scatter(x=ends, y=heights, mode="lines", line_color=color, row=row, col=column + 1)
    title = "Diagrams and barcodes of the hidden layer: H0 in blue, H1 in orange"
    figure.update_layout(title=title, height=300 * len(rows) + 100, showlegend=False, template="plotly_white")
    figure.update_annotations(font_size=12).write_html(
        path, config={"modeBarButtons": [["toImage"]], "displaylogo": False}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output", help="the HTML file to write")
    parser.add_argument("--activation", choices=ACTIVATIONS, default="tanh")
    parser.add_argument("--epochs", type=int, default=4000)
    options = parser.parse_args()
    rows = list(train_network(options.activation, options.epochs, snapshots=4))
    for caption, *layer_diagrams in rows:
        max_persistence = [np.diff(diagrams.h1).max(initial=0) for diagrams in layer_diagrams]
        print(f"{caption}, longest loop {max_persistence[0]:.2f} before and {max_persistence[1]:.2f} after")
    plot_diagrams(rows, options.output)


if __name__ == "__main__":
    main()
