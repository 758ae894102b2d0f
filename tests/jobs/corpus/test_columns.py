import pyarrow as pa
import pytest

from lexloom.errors import InputError
from lexloom_jobs.corpus.columns import (
    CELL_PREFIX,
    create_column,
    extract_column,
    infer_types,
    merge_types,
    resolve_type,
)


@pytest.mark.parametrize("batch_size", [1, 10])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "", "NA", "-7"], [1, None, None, -7]),
        (["1", "2.5", "1e-05"], [1.0, 2.5, 1e-05]),
        (["TRUE", "false", ""], [True, False, None]),
        (["1.200", "7"], ["1.200", "7"]),
        (["1.200", "0.5", "n/a", "inf"], [1.2, 0.5, None, float("inf")]),
        (["1", "123456789012345678"], [1, 123456789012345678]),
        (["1.5", "123456789012345678"], ["1.5", "123456789012345678"]),
        (["a", ""], ["a", None]),
        (["12345", "00123"], ["12345", "00123"]),
        (["1", "12345678901234567890"], ["1", "12345678901234567890"]),
        (["NA", "DE", None], ["NA", "DE", None]),
    ],
)
def test_csv_column_is_converted_only_without_loss(cells, expected, batch_size):
    table = pa.table({f"{CELL_PREFIX}value": cells})
    batches = [table.slice(start, batch_size) for start in range(0, len(table), batch_size)]
    field = pa.field(
        "value", resolve_type("value", merge_types(field for batch in batches for field in infer_types(batch)))
    )
    actual = [value for batch in batches for value in extract_column(batch, field).to_pylist()]
    assert [(type(value), value) for value in actual] == [(type(value), value) for value in expected]


def test_error_for_mixed_values_shows_one_of_each_type():
    with pytest.raises(InputError, match=r"'price' do not fit one type: 3\.5 and 'n/a'"):
        create_column("price", ["n/a", 3.5, None, 1.5], None)


def test_boolean_is_not_converted_to_a_number():
    with pytest.raises(InputError, match="do not fit one type"):
        create_column("price", [1.5, True], None)


def test_column_of_empty_objects_is_rejected():
    with pytest.raises(InputError, match="only empty objects"):
        resolve_type("meta", merge_types(infer_types(pa.table({"field:meta": [{}]}))))
