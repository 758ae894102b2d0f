import numpy as np
import pytest

from lexloom.arrays import normalize_rows
from lexloom.static.optimizer import TableOptimizer
from lexloom.text.blocks import TokenBlock


@pytest.mark.slow
def test_first_step_follows_the_gradient_of_autograd():
    import torch

    generator = np.random.default_rng(0)
    directions, weights, targets = (
        generator.normal(size=(7, 5)),
        generator.uniform(1, 3, 7),
        generator.normal(size=(3, 5)),
    )
    block = TokenBlock(np.array([0, 1, 1, 2, 3, 0, 4, 5], np.uint32), np.array([0, 4, 6, 8]))
    parameters = torch.tensor(directions, requires_grad=True)
    rows = parameters * torch.tensor(weights)[:, None]
    sums = torch.nn.functional.embedding_bag(
        torch.tensor(block.tokens.tolist()), rows, torch.tensor([0, 4, 6]), mode="sum"
    )
    (torch.nn.functional.normalize(sums) * torch.tensor(targets)).sum().backward()

    optimizer = TableOptimizer(directions, weights)
    optimizer.step(optimizer.pool(block), targets.astype(np.float32), 0.1)
    np.testing.assert_allclose(
        optimizer.directions, directions - 0.1 * normalize_rows(parameters.grad.numpy()), atol=1e-5
    )
