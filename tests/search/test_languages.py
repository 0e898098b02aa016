"""Word forms and function words beyond English. The sentences are model-written."""

import subprocess
import sys

import pytest

from nested_memory.search.query import emphasis
from nested_memory.text.terms import key_terms
from scripts.harness import REPO


@pytest.mark.parametrize(
    ("stored", "query"),
    [
        ("Миграции запускаем ночью", "миграция"),
        ("Новый сервер стоит в Риге", "новые"),
        ("نرسل الفواتير كل شهر", "فواتير"),
        ("نرسل فواتير كل شهر", "والفواتير"),
        ("ग्राहकों को ईमेल भेजें", "ग्राहक"),
        ("Οι πελάτες πληρώνουν", "πελάτης"),
        ("เราส่งใบแจ้งหนี้ทุกวันจันทร์", "ใบแจ้งหนี้"),
        ("ราคาน้ำมันขึ้น", "น้ำมัน"),
        ("Datenbankmigration", "Migration"),
        ("We run the Datenbankmigration at night", "Migration"),
        ("Die Datenbankmigration läuft nur nachts und nicht am Freitag", "Migration"),
        ("Las facturas se envían por correo", "facturación"),
        ("La valeur de l'utilisateur est dans le cache", "valeur"),
        ("La valeur de l'utilisateur est dans le cache", "utilisateurs"),
    ],
)
def test_another_form_of_a_word_is_found(remember, find, stored, query):
    remember("The kiosk polls twice a minute")
    remember(stored)
    assert find(query) == [stored]


@pytest.mark.parametrize(
    ("stored", "prompt"),
    [
        ("Wir nehmen Redis, weil es nicht abstürzt", "Ändere die Farbe, weil es nicht passt"),
        ("Usamos Redis porque no se cae", "Cambia el color porque no se ve"),
        ("On garde Redis parce qu'il ne plante pas", "Change la teinte parce qu'il ne voit pas"),
        ("Usamos o Redis porque ele não cai", "Mude a cor porque ele não gosta"),
        ("Usiamo Redis perché non si blocca", "Cambia il colore perché non si vede"),
        ("We nemen Redis omdat het niet crasht", "Wijzig de kleur omdat het niet past"),
        ("Używamy Redisa, ponieważ się nie psuje", "Zmień kolor, ponieważ się nie podoba"),
        ("Redis seçtik çünkü bu yavaş değil", "Rengi değiştir çünkü bu güzel değil"),
        ("Kami pakai Redis karena tidak macet", "Ubah warna karena tidak cocok"),
        ("Dùng Redis vì nó không sập", "Đổi màu vì nó không hợp"),
        ("Берём Redis, потому что он не падает", "Поменяй цвет, потому что он не подходит"),
        ("نستخدم Redis لأنه لا يتعطل", "بدل اللون لأنه لا يناسب"),
        ("हम Redis लेते हैं क्योंकि यह गिरता नहीं है", "रंग बदलो क्योंकि यह ठीक नहीं है"),
        ("আমরা Redis নিই কারণ এটি ভাঙে না", "রং বদলাও কারণ এটি মানায় না"),
        ("我们用Redis，因为它很稳", "改颜色，因为它太亮"),
        ("Redis는 안전하기 때문에 사용합니다", "색이 밝은 때문에 변경합니다"),
        ("เราใช้ Redis เพราะว่ามันไม่พัง", "ลบสีเพราะว่ามันไม่สวย"),
        ("Redisは固まらないので使います", "色が合わないので変えます"),
    ],
)
def test_function_words_are_no_shared_subject(stored, prompt):
    assert key_terms(stored) and key_terms(prompt)
    assert key_terms(stored) & {*key_terms(prompt), *emphasis(prompt)} == set()


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Workers die when the war file is not in bin", "die war bin"),
        ("die war bin", "die war bin"),
        ("ls -la bin", "la bin"),
        ("Convert the MIT cert to DER, es and de", "mit der es de"),
        ("Die Lizenz ist MIT und nicht GPL", "mit"),
    ],
)
def test_english_and_technical_words_stay_content_words(text, kept):
    assert len(key_terms(kept.upper()) & key_terms(text)) == len(kept.split())


def test_english_text_loads_no_stop_words_of_other_languages():
    program = (
        "import sys; from nested_memory.text.terms import terms;"
        "terms('fix login bug'); terms('The café’s menu — 菜单 🎉');"
        "assert 'stop_words' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], cwd=REPO, check=True)
