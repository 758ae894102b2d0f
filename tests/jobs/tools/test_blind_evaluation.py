import json

import pytest

from lexloom.errors import InputError
from lexloom_jobs.tools.blind_evaluation import tally_answers, write_sheet


@pytest.fixture(params=["— Myself", "—Myself"])
def sheet_directory(tmp_path, request):
    poems = {
        "generated/a.txt": b"Salt\nby Gull Tide (a generated pen name)\n\nThe boat drifts.\n",
        "human/b.TXT": f"<b>Café</b>\r\n\r\nBy the river\r\nI sat\r\n\r\n{request.param}".encode("utf-16"),
    }
    for name, content in poems.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_bytes(content)
    write_sheet(tmp_path / "generated", tmp_path / "human", tmp_path / "sheet", seed=1)
    return tmp_path / "sheet"


def test_sheet_contains_escaped_poems(sheet_directory):
    page = (sheet_directory / "sheet.html").read_text()
    assert "&lt;b&gt;Café" in page
    assert "By the river\nI sat</p>" in page
    assert "The boat drifts." in page


def test_sheet_omits_bylines_and_file_names(sheet_directory):
    page = (sheet_directory / "sheet.html").read_text()
    assert [text for text in ("pen name", "Myself", "a.txt") if text in page] == []


def test_existing_sheet_is_not_overwritten(sheet_directory, tmp_path):
    with pytest.raises(InputError, match="answers may depend on it"):
        write_sheet(tmp_path / "generated", tmp_path / "human", sheet_directory)


@pytest.mark.parametrize("plain_text_answer", ["1 c", "Poem 1) c"])
def test_tally_accepts_different_file_formats(sheet_directory, plain_text_answer):
    contents = [
        "poem,answer\n1,human\n2,computer\n",
        "\ufeffMy answers\r\nPoem;Answer\r\n2;I don’t know\r\n1; H\r\n",
        plain_text_answer,
    ]
    answer_paths = [sheet_directory / f"{index}.csv" for index in range(len(contents))]
    for path, content in zip(answer_paths, contents, strict=True):
        path.write_bytes(content.encode())
    result = tally_answers(sheet_directory / "key.json", answer_paths)
    first_author, second_author = (entry["author"] for entry in json.loads((sheet_directory / "key.json").read_text()))
    assert result["authors"] == {
        first_author: {"human": 2, "computer": 1, "don't know": 0, "blank": 0},
        second_author: {"human": 0, "computer": 1, "don't know": 1, "blank": 1},
    }


@pytest.mark.parametrize(
    "content", ["1,human\n2,maybe", "1,human\n3,human", "1,human\n1,computer", "poem,answer\nfirst,human"]
)
def test_invalid_answer_error_names_file_and_line(sheet_directory, content):
    (sheet_directory / "reader.csv").write_text(content)
    with pytest.raises(InputError, match=r"reader\.csv, line 2"):
        tally_answers(sheet_directory / "key.json", [sheet_directory / "reader.csv"])
