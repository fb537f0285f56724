"""The set-ups of the memorization, optimization and inductive_bias notebooks."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import cell_definitions
from scipy import special, stats
from scipy.spatial.distance import cdist
from torch import nn

from studykit import probes

NAMES = dict(math=math, special=special, stats=stats, np=np, torch=torch, F=F, nn=nn, cdist=cdist)
memory, descent, bias = (
    cell_definitions(f"more/{name}", **NAMES)
    for name in ("memorization", "optimization", "inductive_bias")
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_2n_plus_d_weights_fit_any_labels(rng):
    x, y = rng.normal(size=(200, 7)), rng.normal(size=200)
    weights = memory.hinges(x, y, rng)
    assert sum(map(len, weights)) == 2 * 200 + 7
    np.testing.assert_allclose(memory.hinge_network(x, *weights), y, atol=1e-6)


@pytest.mark.parametrize(
    ("ratio", "late"), [(0.5, 0.5 + 0.2 / 0.5), (2, 0.2 * 2), (4, 0.2 * 4 / 3)]
)
def test_the_theory_of_overtraining_has_its_known_limits(ratio, late):
    assert memory.theory(ratio, [0, 1e5]) == pytest.approx([1.2, late])


def test_removal_keeps_the_whole_batch_as_its_divisor(rng):
    logits, y = torch.tensor([[9.0, 0, 0, 0], [0, 0, 0, 0]]), torch.tensor([0, 0])
    assert memory.distracted_loss(nn.Identity(), logits, y, rng, "remove").item() == pytest.approx(
        np.log(4) / 2
    )


def test_a_shift_moves_a_dot_by_one_pixel_at_most(rng):
    dots = F.one_hot(torch.full((200,), 12), 25).float()
    assert set(memory.shifted(dots, rng).argmax(1).tolist()) == {6, 7, 8, 11, 12, 13, 16, 17, 18}


def test_held_out_arithmetic_is_right_and_unseen_in_either_order(rng):
    lines = memory.lines(rng)
    assert [len(set(each)) for each in lines.values()] == [184, 16, 50]
    assert all(eval(line[:3]) == int(line[4:]) for line in lines["seen"] + lines["held out"])
    seen, held = ({frozenset(line[:3:2]) for line in lines[name]} for name in ("seen", "held out"))
    assert not seen & held and len({line[:3] for line in lines["facts"]}) == 50


def test_the_rule_and_the_table_are_equally_flat_and_only_one_generalizes(rng):
    (x, y), (unseen, answers) = descent.signs(rng, 12, 20), descent.signs(rng, 50, 20)
    for name, model in descent.by_hand(x).items():
        torch.testing.assert_close(model(x), y)
        sharpness = probes.sharpness(model, F.mse_loss, x, y, draws=10**6)
        assert sharpness == pytest.approx(4 * 21**0.5, rel=1e-4)
        assert 2 * descent.slope_squared(model, x).item() == pytest.approx(sharpness, rel=1e-4)
        assert F.mse_loss(model(unseen), answers).item() == pytest.approx(
            int(name == "table"), abs=1e-5
        )


def test_every_slab_coordinate_tells_the_class_with_a_margin(rng):
    x, y = bias.slabs(rng, 4_000, 3)
    assert ((x[:, 0] > 0) == y).all() and np.abs(x[:, 0]).min() >= 0.1 and np.abs(x).max() <= 1
    assert cdist(x[y == 0, 1:2], x[y == 1, 1:2]).min() == pytest.approx(0.2, abs=0.005)
    assert np.mean(np.abs(x[y == 0, 1]) < 0.2) == pytest.approx(0.75, abs=0.03)


def test_the_dimension_of_a_sphere_in_a_larger_space(rng):
    x = rng.normal(size=(2_000, 5))
    x = 3 * np.pad(x / np.linalg.norm(x, axis=1)[:, None], [(0, 0), (0, 20)])
    found = bias.geometry(x, x[:, 0] > 0)
    assert found["dimension"] == pytest.approx(4, rel=0.05) and found["radius"] == pytest.approx(3)


def test_speed_is_read_back_from_a_film(rng):
    speeds = np.linspace(0.25, 6, 24)
    np.testing.assert_allclose(
        bias.speed_in(bias.film(rng.uniform(6, 22, 24), speeds)), speeds, atol=0.03
    )
    assert bias.nearest_trained(np.array([0, 1.7, 2.9, 3.1, 6])).tolist() == [1.5, 1.7, 2, 4, 4.5]


def test_a_multiplet_has_the_classical_means_the_extremes_and_the_product():
    neurons = bias.Multiplet(2, [0.0] * 6)
    neurons.log_weights.data.zero_()
    neurons.p.data, neurons.q.data = torch.tensor([[-50.0, 0, 1, 2, 50, 1], [1, 1, 1, 1, 1, 2]])
    assert neurons(torch.tensor([[2.0, 6]]))[0].tolist() == pytest.approx(
        [2, 3, 4, 5, 6, 12], rel=1e-4
    )


def test_the_published_bits_of_imagenet():
    task = dict(
        examples=1_280_901, classes=1_000, dimension=48, radius=943.5923, margin=65, error=0.1
    )
    assert bias.required_bits(**task) == pytest.approx(3.58e41, rel=0.01)


@pytest.mark.parametrize("chance", [0.3, 1e-3])
def test_sampled_bits_of_a_known_distribution(chance):
    law = stats.ncx2(8, 12, scale=0.01)
    found = bias.sampled_bits(law.rvs(400_000, random_state=0), law.ppf(chance))
    assert found == pytest.approx(-math.log2(chance), rel=0.05)


def test_the_far_tail_is_the_poisson_mixture_of_gamma_tails():
    shapes = 150 + np.arange(200)
    tails = (
        shapes * math.log(2)
        - 2
        - special.gammaln(shapes + 1)
        + np.log(special.hyp1f1(1, shapes + 1, 2))
    )
    expected = special.logsumexp(tails + stats.poisson.logpmf(np.arange(200), 50))
    assert bias.log_chance(4, 300, 100) == pytest.approx(expected, abs=0.05) and expected < -500
