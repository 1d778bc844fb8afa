import pytest

from paracache.settings import read_settings
from pipeline import guards
from pipeline.guards.language import unreadable
from tests.support.server import ROOT, content, outcome

LANGUAGES = ("en", "es", "zh", "ko")
SAME_QUESTION = [
    ("How do I change my password?", "How can I change my password?"),
    ("¿Cómo cambio mi contraseña?", "¿Cómo puedo cambiar mi contraseña?"),
    ("怎么修改密码？", "如何修改密码？"),
    ("비밀번호를 어떻게 변경하나요?", "비밀번호는 어떻게 바꾸나요?"),
]


async def test_the_multilingual_config_hits_in_each_language_and_never_across(start, load):
    gateway = start(load(read_settings(ROOT / "configs/multilingual.yaml")))
    for question, reworded in SAME_QUESTION:
        first = await gateway.ask(question, {"X-Cache-Mode": "broad"})
        second = await gateway.ask(reworded)
        assert (outcome(first), outcome(second), content(second)) == ("miss", "semantic", content(first))
    for other in ("Como posso mudar a minha senha?", "パスワードを変更するには？", "怎么找回密码？"):
        assert outcome(await gateway.ask(other)) == "miss"


@pytest.mark.parametrize(
    ("a", "b", "guard"),
    [
        ("¿Qué es un átomo?", "What is an atom?", "language"),
        ("Dame tres ideas para la cena", "Dame cinco ideas para la cena", "number"),
        ("¿Abren los lunes por la mañana?", "¿Abren los martes por la mañana?", "date"),
        ("¿Cuánto son 5 metros en pies?", "¿Cuánto son 5 millas en pies?", "unit"),
        ("Una receta de pan con gluten", "Una receta de pan sin gluten", "negation"),
        ("Traduce el perro corre al inglés", "Traduce el can corre al inglés", "payload"),
        ("Vuelos de Lima a Quito para el verano", "Vuelos de Quito a Lima para el verano", "order"),
        ("推荐三本小说", "推荐五本小说", "number"),
        ("240的15%是多少？", "340的15%是多少？", "number"),
        ("孕妇能喝咖啡吗", "孕妇不能喝咖啡吗", "negation"),
        ("从北京到上海的航班", "从上海到北京的航班", "order"),
        ("如何使用os.path模块", "如何使用os.walk模块", "literal"),
        ("소설 세 권을 추천해 줘", "소설 다섯 권을 추천해 줘", "number"),
        ("월요일에 문을 여나요?", "화요일에 문을 여나요?", "date"),
        ("커피를 마셔도 되나요?", "커피를 안 마셔도 되나요?", "negation"),
        ("대전에서 부산까지 가는 기차", "부산에서 대전까지 가는 기차", "order"),
        ("Dame tres ideas para la cena", "Quiero tres ideas para la cena", None),
        ("咖啡是不是有害？", "咖啡有害吗？", None),
    ],
)
def test_the_guards_of_other_languages(a, b, guard):
    objections = [objection.guard for objection in guards.objections(a, b, LANGUAGES)]
    assert guard in objections if guard else not objections


@pytest.mark.parametrize(
    "text", ["Qual é a capital do Brasil?", "Wie spät ist es in Wien?", "Что такое атом?", "Hotel"]
)
def test_a_language_that_is_not_listed_or_is_in_doubt_matches_only_exactly(text):
    assert unreadable(text, LANGUAGES) == "language"
