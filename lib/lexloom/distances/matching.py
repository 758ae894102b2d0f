"""Compiled bipartite matching for the bottleneck distance.

A bar's height is half its length: the cost of matching it to the diagonal. A threshold t is feasible if and only if
the bars of A higher than t can be matched into B at cost at most t, and those of B into A. By the Mendelsohn–Dulmage
theorem the two matchings can be computed independently. Each processes bars by descending height, raises t to the
cost of the cheapest augmenting path, and stops at the first bar whose height is at most t.

The distance between two bars is at least the difference of their heights. This gives a lower bound on t, and limits
every search to a range of heights.
"""

import numpy as np
from numba import njit, uint64

from lexloom.arrays import Array
from lexloom.numerics.numba_adapter import njit_without_refcounts

_BIRTH, _DEATH, _HEIGHT = range(3)  # columns of `points`
_START, _FINITE_START, _STOP = range(3)  # columns of `spans`
_MATCH_IN_A, _MATCH_IN_B, _PREDECESSOR, _LAST_SEARCH, _FRONTIER = range(5)  # rows of `workspace`
_NONE = -1
_BOUNDED_SEARCH_THRESHOLD = 256  # bars
_SEARCH_BOUND_FACTOR = 1.5

_inner_kernel = njit_without_refcounts(nogil=True)


@njit(cache=True)
def pack_diagrams(bars: Array, offsets: Array) -> tuple[Array, Array, Array]:
    """Sort each diagram: infinite bars by birth, then finite bars by descending height. Drop zero-length bars.

    Return the points (birth, death, height), each diagram's span of them (start, start of the finite bars, stop),
    and the birth that all its finite bars have in common, or NaN.
    """
    points = np.empty((len(bars), 3))
    spans = np.empty((len(offsets) - 1, 3), np.int64)
    common_births = np.full(len(spans), np.nan)
    point_count = 0
    for diagram in range(len(spans)):
        births, deaths = bars[offsets[diagram] : offsets[diagram + 1]].T
        infinite_births = np.sort(births[deaths == np.inf])
        finite_bars = np.flatnonzero((deaths != np.inf) & (deaths > births))
        has_common_birth = len(finite_bars) > 0 and births[finite_bars].min() == births[finite_bars].max()
        if has_common_birth:
            common_births[diagram] = births[finite_bars[0]]
        finite_start = point_count + len(infinite_births)
        spans[diagram] = point_count, finite_start, finite_start + len(finite_bars)
        for birth in infinite_births:
            points[point_count] = birth, np.inf, np.inf
            point_count += 1
        sort_keys = -deaths[finite_bars] if has_common_birth else births[finite_bars] - deaths[finite_bars]
        for bar in finite_bars[np.argsort(sort_keys)]:
            points[point_count] = births[bar], deaths[bar], (deaths[bar] - births[bar]) / 2
            point_count += 1
    return points[:point_count], spans, common_births


@njit(cache=True, nogil=True)
def fill_rows(
    distances: Array,
    first_row: int,
    row_step: int,
    first_column: int,
    points: Array,
    spans: Array,
    common_births: Array,
) -> None:
    """Fill every `row_step`-th row. If `first_column` is 0, the matrix is symmetric and each pair is computed once."""
    capacity = (spans[:, _STOP] - spans[:, _FINITE_START]).max() + 1
    workspace, edge_costs = np.empty((5, capacity), np.int32), np.empty(capacity)
    # Heights have rounding error, so the bounds that are derived from them are relaxed by this much.
    tolerances = np.zeros(len(spans))
    for diagram in range(len(spans)):
        for point in range(spans[diagram, _FINITE_START], spans[diagram, _STOP]):
            tolerances[diagram] = max(tolerances[diagram], 1e-15 * abs(points[point, _BIRTH]))
            tolerances[diagram] = max(tolerances[diagram], 1e-15 * abs(points[point, _DEATH]))

    for row in range(first_row, len(distances), row_step):
        a = points[spans[row, _FINITE_START] : spans[row, _STOP]]
        for diagram in range(first_column or row + 1, len(spans)):
            b = points[spans[diagram, _FINITE_START] : spans[diagram, _STOP]]
            threshold = _match_infinite_bars(points, spans, row, diagram)
            if common_births[row] == common_births[diagram]:
                threshold = _match_in_order(a, b, _DEATH, threshold)
            else:
                tolerance = tolerances[row] + tolerances[diagram]
                threshold = max(threshold, _match_in_order(a, b, _HEIGHT, 0.0) - tolerance)
                threshold = _match_bars(a, b, threshold, tolerance, workspace, edge_costs)
                threshold = _match_bars(b, a, threshold, tolerance, workspace, edge_costs)
            distances[row, diagram - first_column] = threshold
            if first_column == 0:
                distances[diagram, row] = threshold


@_inner_kernel
def _match_infinite_bars(points: Array, spans: Array, a_index: int, b_index: int) -> float:
    a_start, b_start = spans[a_index, _START], spans[b_index, _START]
    bar_count = spans[a_index, _FINITE_START] - a_start
    if bar_count != spans[b_index, _FINITE_START] - b_start:
        return np.inf
    threshold = 0.0
    for bar in range(bar_count):
        threshold = max(threshold, abs(points[a_start + bar, _BIRTH] - points[b_start + bar, _BIRTH]))
    return threshold


@_inner_kernel
def _match_in_order(a: Array, b: Array, coordinate: int, threshold: float) -> float:
    """Raise `threshold` to the distance in `coordinate` alone. In one dimension, the sorted matching is optimal."""
    pair_count = min(len(a), len(b))
    for bar in range(pair_count):
        diagonal_cost = max(a[bar, _HEIGHT], b[bar, _HEIGHT])
        if diagonal_cost <= threshold:
            return threshold
        threshold = max(threshold, min(abs(a[bar, coordinate] - b[bar, coordinate]), diagonal_cost))
    if len(a) > pair_count:
        return max(threshold, a[pair_count, _HEIGHT])
    return max(threshold, b[pair_count, _HEIGHT]) if len(b) > pair_count else threshold


@_inner_kernel
def _match_bars(a: Array, b: Array, threshold: float, tolerance: float, workspace: Array, edge_costs: Array) -> float:
    """Return the minimum t ≥ `threshold` at which the bars of `a` higher than t can be matched into `b`."""
    if len(a) == 0 or a[0, _HEIGHT] <= threshold:
        return threshold
    for bar in range(len(b)):
        workspace[_MATCH_IN_A, bar] = workspace[_LAST_SEARCH, bar] = _NONE
    root, search_id = 0, 0
    while root < len(a) and a[root, _HEIGHT] > threshold:
        # In a large diagram, a cost bound slightly above the threshold makes the scanned range of heights far narrower.
        is_bounded = len(b) > _BOUNDED_SEARCH_THRESHOLD and threshold > 0
        max_cost = min(a[root, _HEIGHT], _SEARCH_BOUND_FACTOR * threshold if is_bounded else np.inf)
        threshold, is_matched = _augment_matching(
            a, b, root, search_id, threshold, max_cost, tolerance, workspace, edge_costs
        )
        root += is_matched
        search_id += 1
    return threshold


@_inner_kernel
def _augment_matching(
    a: Array,
    b: Array,
    root: int,
    search_id: int,
    threshold: float,
    max_cost: float,
    tolerance: float,
    workspace: Array,
    edge_costs: Array,
) -> tuple[float, bool]:
    """Match `root` along the minimax augmenting path. Return the new threshold, and whether a path was found.

    The search grows a tree as Prim's algorithm does, and ignores paths of `max_cost` or more. A path ends at an
    unmatched bar of `b`, or at one whose match in `a` is reassigned to the diagonal.
    """
    best_cost, path_end = max_cost, _NONE
    bar, frontier_size = root, 0
    while best_cost > threshold:
        birth, death, height = a[uint64(bar), _BIRTH], a[uint64(bar), _DEATH], a[uint64(bar), _HEIGHT]
        for candidate in range(_bisect_heights(b, height + best_cost + tolerance), len(b)):
            index = uint64(candidate)
            if b[index, _HEIGHT] < height - best_cost - tolerance:
                break
            cost = max(abs(b[index, _BIRTH] - birth), abs(b[index, _DEATH] - death))
            if cost >= best_cost:
                continue
            is_visited = workspace[_LAST_SEARCH, index] == search_id
            if is_visited and cost >= edge_costs[index]:
                continue
            workspace[_LAST_SEARCH, index] = search_id
            workspace[_PREDECESSOR, index] = bar
            edge_costs[index] = cost
            matched_bar = workspace[_MATCH_IN_A, index]
            unmatch_cost = 0.0 if matched_bar == _NONE else a[uint64(matched_bar), _HEIGHT]
            if unmatch_cost < best_cost:
                best_cost, path_end = max(cost, unmatch_cost), candidate
                if best_cost <= threshold:
                    break
            if matched_bar != _NONE and not is_visited:
                workspace[_FRONTIER, frontier_size] = candidate
                frontier_size += 1

        cheapest_slot, min_cost = _NONE, best_cost
        for slot in range(frontier_size if best_cost > threshold else 0):
            if edge_costs[uint64(workspace[_FRONTIER, slot])] < min_cost:
                cheapest_slot, min_cost = slot, edge_costs[uint64(workspace[_FRONTIER, slot])]
                if min_cost <= threshold:
                    break
        if cheapest_slot == _NONE:
            break
        added_bar = workspace[_FRONTIER, cheapest_slot]
        frontier_size -= 1
        workspace[_FRONTIER, cheapest_slot] = workspace[_FRONTIER, frontier_size]
        edge_costs[added_bar] = -1.0  # it is in the tree, so no edge may replace its predecessor
        bar, threshold = workspace[_MATCH_IN_A, added_bar], max(threshold, min_cost)

    is_matched = path_end != _NONE
    while path_end != _NONE:
        bar = workspace[_PREDECESSOR, path_end]
        previous_match = _NONE if bar == root else workspace[_MATCH_IN_B, bar]
        workspace[_MATCH_IN_A, path_end], workspace[_MATCH_IN_B, bar] = bar, path_end
        path_end = previous_match
    return max(threshold, best_cost), is_matched


@_inner_kernel
def _bisect_heights(points: Array, max_height: float) -> int:
    """Return the index of the first point whose height is at most `max_height`."""
    if len(points) == 0 or points[0, _HEIGHT] <= max_height:
        return 0
    low, high = 0, len(points)
    while low < high:
        middle = (low + high) >> 1
        if points[uint64(middle), _HEIGHT] > max_height:
            low = middle + 1
        else:
            high = middle
    return low
