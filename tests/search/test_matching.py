"""However a thing is written and asked for, it is found."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nested_memory.search import indexing

OTHERS = ["The cat sleeps on the sofa", "今天的天气预报", "会議は水曜日です", "날씨가 좋다"]


@pytest.mark.parametrize(
    ("content", "query"),
    [
        ("We chose SQLite over Postgres", "why did we choose sqlite?"),
        ("We chose SQLite over Postgres", "Postgres SQLite"),
        ("We chose it", "choice"),
        ("We run PostgreSQL", "postgres"),
        ("getUserById", "get_user_by_id"),
        ("getUserById", "user by id"),
        ("get_user_by_id", "getuserbyid"),
        ("HTTPServer", "server"),
        ("src/api/limits.py", "limits.py"),
        ("Written in C#", "c#"),
        ("Edit it in Notepad++", "notepad"),
        ("It needs python3", "python"),
        ("Pinned to 3.11.7", "3.11.7"),
        ("Pinned to 3.11.7", "3.11"),
        ("Pinned to 3.11.7", "v3.11.7"),
        ("Upgraded to v5.4.2", "5.4.2"),
        ("It needs python3.11", "3.11"),
        ("It needs python3.11", "python3"),
        ("It takes 250ms", "250 ms"),
        ("It takes 250 ms", "250ms"),
        ("Broken by 9fceb02d0ae598e95dc970b74767f19372d61af8", "9fceb02"),
        ("Broken by 9fceb02", "9fceb02d0ae598e95dc970b74767f19372d61af8"),
        ("Saved as UTF-8", "utf8"),
        ("Maria’s laptop", "maria"),
        ("The deployment broke", "deploy"),
        ("The database is full", "db"),
        ("She joined a mentorship scheme", "mentor"),
        ("We use Terraform", "terrafrom"),
        ("选择使用SQLite保存订单", "订单"),
        ("选择使用SQLite保存订单", "sqlite"),
        ("选择使用SQLite保存订单", "订单保存在哪里？"),
        ("我有一只猫", "猫"),
        ("注文はデータベースに保存する", "注文はどこに保存されますか"),
        ("注文はデータベースに保存する", "ﾃﾞｰﾀﾍﾞｰｽ"),
        ("주문을 데이터베이스에 저장한다", "주문은 어디에 저장하나요?"),
        ("앱은 Flutter로 만든다", "앱에서 무엇을 쓰나요?"),
        ("비밀키를 교체한다", "키"),
        ("りんごを買う", "りんごはどこですか"),
        ("บันทึกคำสั่งซื้อในฐานข้อมูล", "ฐานข้อมูล"),
        ("ऑर्डर डेटाबेस में हैं", "डेटाबेस"),
        ("Заказы хранятся в базе", "ЗАКАЗ"),
        ("café", "cafe"),
        ("cafe", "CAFÉ"),
        ("Straße in Łódź", "strasse lodz"),
        ("ＡＰＩ", "api"),
        ("Shipped 🚀", "🚀"),
        ("Never run rm -rf", "rm -rf"),
        ("It is NOT ready", "NOT"),
    ],
)
def test_a_memory_is_found_and_nothing_else(crowd, find, content, query):
    crowd([content, *OTHERS])
    assert find(query) == [content]


@pytest.mark.parametrize(
    ("query", "first", "second"),
    [
        ("getUserById", "Call getUserById here", "Call get_user_by_id"),
        ("get_user_by_id", "Call get_user_by_id here", "Call getUserById"),
        ("user by id", "Look up the user by id", "Call getUserById"),
        ("limits.py", "See src/api/limits.py for the numbers", "The py limits"),
        ("rate limit", "The rate limit is low", "Limit the rate"),
        ("C++", "Use C++20", "Plan C"),
    ],
)
def test_the_exact_spelling_ranks_first(remember, find, query, first, second):
    remember(first)
    remember(second)
    assert find(query)[0] == first


def test_the_exact_spelling_is_found_behind_many_newer_variants(crowd, find):
    crowd(["Call getUserById", *(f"Call get_user_by_id {n}" for n in range(200))])
    assert find("getUserById")[0] == "Call getUserById"


@pytest.mark.parametrize(
    "query",
    ["rm -rf", 'foo" AND (', "NOT", "%", "*", "😀", "", " ", "_", "a:b", "^x", "@documents", "@l1"],
)
def test_query_syntax_is_plain_text_that_matches_nothing(crowd, find, query):
    crowd(["Cats sleep all day", "Maria: dogs bark"])
    assert find(query) == []


def test_a_number_in_an_identifier_is_not_ignored(remember, find):
    remember("Saw err41 today")
    assert find("err42") == []


def test_tags_and_cues_are_searched(remember, find):
    remember("Chose React", tags=("frontend",), cues=("architecture",))
    assert find("architecture") == find("frontend") == ["Chose React"]


def test_the_last_word_of_a_huge_memory_is_found_by_a_huge_query(remember, hits):
    memory = remember(" ".join(f"w{n}" for n in range(12_000)) + " zeppelin")
    query = " ".join(f"x{n}" for n in range(1_500)) + " zeppelin"
    assert [hit.memory.id for hit in hits(query)] == [memory.id]


@settings(max_examples=60, deadline=None, suppress_health_check=list(HealthCheck), database=None)
@given(st.text() | st.text("aB1_.'-+#=^@\"é订가?: \n"))
def test_any_text_can_be_indexed_and_asked_for(ctx, remember, hits, text):
    memory = remember(f"anchor {text}")
    hits(text)
    assert memory.id in [hit.memory.id for hit in hits(memory.content, limit=200)]
    assert indexing.problems(ctx.db) == []


def test_a_two_sign_word_does_not_match_on_one_sign(remember, find):
    remember("简单的天气预报")
    assert find("订单") == []


@pytest.mark.parametrize(
    ("content", "query"),
    [
        ("Pinned to 3.11.7", "3.1"),
        ("Broken by 9fceb02d0ae5", "9fceb03"),
        ("Order 12345678", "1234567"),
    ],
)
def test_a_similar_number_is_another_number(remember, find, content, query):
    remember(content)
    assert find(query) == []


@pytest.mark.parametrize(
    ("content", "query"),
    [
        ("認証にはAuth0を使っているところです", "猫は寝ているのですか"),
        ("テストはpytestで書く", "タイムアウト"),
        ("고객은 주문을 저장합니다", "고양이는 귀엽습니다"),
        ("캐시는 Redis를 사용합니다", "결제는 어떻게 합니까"),
    ],
)
def test_a_shared_ending_or_syllable_is_no_match(remember, find, content, query):
    remember(content)
    assert find(query) == []
