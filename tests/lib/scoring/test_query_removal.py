import pytest

from lexloom.scoring.query_removal import remove_query


@pytest.mark.parametrize(
    "text, query, expected",
    [
        ("Red cats\nThey sleep.", "Red cats", "They sleep."),
        ("They sleep.\nRed cats", "Red cats", "They sleep."),
        ("Red cats\n# RED  CATS\n\nThey sleep.", "Red cats", "They sleep."),
        ("Red cats\nRed cats. They sleep.", "Red cats", "They sleep."),
        ("Paris is big. I love Paris.", "Paris", "is big. I love Paris."),
        ("Parisians walk.", "Paris", "Parisians walk."),
        ("Ask: what is C++ for? Speed.", "What is C++\nfor?", "Ask:  Speed."),
        ("İzmir\nİyi. İzmir\nizmir", "İzmir", "İyi. İzmir"),
        ("Red cats", "Red cats", ""),
        ("How do I reset it?Open settings.", "How do I reset it?", "Open settings."),
        ("如何重置我的账户密码？请打开设置页面。", "如何重置我的账户密码？", "请打开设置页面。"),
        ("问如何重置我的账户密码答设置", "如何重置我的账户密码", "问答设置"),
        ("我爱北京。", "北京", "我爱北京。"),
        (" They sleep. ", "Red cats", " They sleep. "),
    ],
)
def test_query_is_removed_from_its_document(text, query, expected):
    assert remove_query(text, query) == expected
