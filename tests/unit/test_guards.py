import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.freshness import is_about_the_present
from pipeline.guards import objections
from pipeline.guards.language import unreadable

DIFFERENT = [
    ("number", "What is 15% of 240?", "What is 15% of 340?"),
    ("number", "Name three moons of Saturn", "Name four moons of Saturn"),
    ("number", "Give me one reason to jog", "Give me two reasons to jog"),
    ("number", "What is 10 minus 3?", "What is 3 minus 10?"),
    ("number", "What is new in Python 3.1?", "What is new in Python 3.10?"),
    ("number", "Who was Louis XIV?", "Who was Louis XVI?"),
    ("number", "Which is the largest lake?", "Which is the second largest lake?"),
    ("number", "Invest 2 million dollars", "Invest 2 billion dollars"),
    ("unit", "Is 5 mg of melatonin a lot?", "Is 5 g of melatonin a lot?"),
    ("unit", "Convert 5 miles to km", "Convert 5 km to miles"),
    ("unit", "How long to send 100 Mb?", "How long to send 100 MB?"),
    ("unit", "What can I buy for $20?", "What can I buy for £20?"),
    ("unit", "How far is the Moon in miles?", "How far is the Moon in kilometres?"),
    ("date", "What happened on 4 June 1989?", "What happened on 4 July 1989?"),
    ("date", "Is 7 am too late to eat?", "Is 7 pm too late to eat?"),
    ("date", "Is Oslo warm in May?", "Is Oslo warm in March?"),
    ("operator", "What is 12 + 4?", "What is 12 * 4?"),
    ("operator", "What is 12 plus 4?", "What is 12 times 4?"),
    ("operator", "Solve x > 5", "Solve x >= 5"),
    ("operator", "What is the absolute value of -8?", "What is the absolute value of 8?"),
    ("operator", "Is C hard to learn?", "Is C++ hard to learn?"),
    ("literal", "What is (2 + 3) * 4?", "What is 2 + (3 * 4)?"),
    ("literal", "What does ls -l do?", "What does ls -L do?"),
    ("literal", "Why is user_id undefined?", "Why is userId undefined?"),
    ("literal", "Explain cp a.txt b.txt", "Explain cp b.txt a.txt"),
    ("literal", "What is in /etc/hosts?", "What is in /etc/Hosts?"),
    ("literal", "Draft a note to ann@example.com", "Draft a note to anna@example.com"),
    ("literal", "What does `git add .` do?", "What does `git add ..` do?"),
    ("literal", "What does Polish mean?", "What does polish mean?"),
    ("payload", 'Translate "the big house" into German', 'Translate "the large house" into German'),
    ("payload", "Translate the big house into German", "Translate the large house into German"),
    ("payload", "Proofread: Its a fine day", "Proofread: It's a fine day"),
    ("payload", "How many letters are in colour?", "How many letters are in color?"),
    ("payload", "Summarise this.\nThe vote passed.", "Summarise this.\nThe vote was passed."),
    ("payload", "Me and him goes home. Proofread that.", "Me and him go home. Proofread that."),
    ("negation", "Which snakes are venomous?", "Which snakes aren’t venomous?"),
    ("negation", "Should I take this pill with food?", "Should I take this pill without food?"),
]
SAME = [
    ("Name 3 moons of Saturn", "List three of Saturn's moons"),
    ("Plan a three-day trip", "Plan a 3 day trip"),
    ("Which one is cheaper, rail or bus?", "Which is cheaper, rail or bus?"),
    ("How should I invest $1,000?", "How should I invest 1000 dollars?"),
    ("Convert 5 km to miles", "How many miles is five kilometres?"),
    ("What is 7 x 8?", "what's 7 times 8"),
    ("What is 15% of 240?", "Work out 15 percent of 240"),
    ("What happened on 3 March 1931?", "What took place on March 3rd, 1931?"),
    ("Why can't I log in?", "Why am I unable to log in?"),
    ("How do I use YouTube offline?", "how do i use youtube offline"),
    ("What does os.path.join() do?", "Explain `os.path.join`"),
    ("Translate “good night” into Dutch", "How do you say good night in Dutch?"),
    ("Quick question: why is the sea salty?", "Why is the sea salty?"),
]
awkward = st.lists(
    st.sampled_from(
        [*"()[]`\"':.,-+*/%$ \n", "one", "second", "VII", "5", "1,000", "km", "translate ", "not", "May", "é", "²"]
    )
    | st.text(max_size=4)
).map("".join)


@pytest.mark.parametrize(("guard", "a", "b"), DIFFERENT)
def test_a_guard_objects(guard, a, b):
    assert guard in dict(objections(a, b))
    assert guard in dict(objections(b, a))


@pytest.mark.parametrize(("a", "b"), SAME)
def test_no_guard_objects_to_a_rewording(a, b):
    assert not list(objections(a, b))


@settings(max_examples=300)
@given(awkward, awkward)
def test_guards_are_symmetric_and_accept_identical_text(a, b):
    assert not list(objections(a, a))
    assert dict(objections(a, b)).keys() == dict(objections(b, a)).keys()


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("绿茶是什么？", "language"),
        ("What does 茶 mean?", "language"),
        ("Como puedo cambiar mi clave?", "language"),
        ("Wie kann ich mein Passwort ändern?", "language"),
        ("What does 🙂 mean?", "unreadable"),
        ("word " * 300, "too-long"),
        ("Who was Miguel de la Madrid?", None),
        ("Convert 20 °C to Fahrenheit", None),
        ("kubectl rollout restart", None),
    ],
)
def test_what_the_models_can_read(text, reason):
    assert unreadable(text) == reason


@pytest.mark.parametrize(
    "question",
    [
        "What time is it in Lima right now?",
        "what's the date",
        "Will it rain tomorrow?",
        "¿Qué hora es en Lima?",
        "现在几点？",
        "Who is the current mayor of Rome?",
        "What's the weather in Oslo?",
        "Hi. Give me the latest news.",
    ],
)
def test_questions_about_the_present(question):
    assert is_about_the_present(question)


@pytest.mark.parametrize(
    "question",
    [
        "How do I get today's date in Python?",
        "What is the current in a 5 ohm resistor?",
        "Now write it as a poem.",
        "I cut my finger today. How do I clean a wound?",
        "What is the time complexity of heapsort?",
    ],
)
def test_timeless_questions(question):
    assert not is_about_the_present(question)
