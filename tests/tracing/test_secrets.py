"""What is masked, and what is left alone. Every credential here is drawn at random."""

import json
import random
import string
import uuid

import pytest

import mechtrace as mt
from mechtrace._capture._secrets import mask_secrets
from tests.helpers import rows


def drawn(length, alphabet=string.ascii_letters + string.digits, seed=0):
    return "".join(random.Random(seed).choices(alphabet, k=length))


KEY, HEX, PASSWORD = drawn(48), drawn(32, "0123456789abcdef"), "Otter7pond"
PREFIXES = [
    *("sk-proj-", "sk-ant-api03-", "ghp_", "xoxb-", "hf_", "gsk_", "pplx-", "tvly-", "tvly-dev-", "m0-"),
    *("pcsk_4Fq2X_", "npm_", "pypi-AgEIcHlwaS5vcmc", "xai-", "r8_", "nvapi-", "unheard_"),
]
ANNOUNCED = [
    "Authorization: Bearer {}",
    "Authorization: Token {}",
    'curl -H "authorization: ApiKey {}" localhost',
    "X-Api-Key: {}",
    "Cookie: theme=dark; sessionid={}",
    "Set-Cookie: sid={}; HttpOnly",
    "AZURE_OPENAI_KEY={}",
    '{{"api_key": "{}"}}',
    "https://maps.example/v1?key={}&q=Oslo",
    "eyJhbGciOiJIUzI1.{}.c2lnbmF0dXJl",
    "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
    "LangSmith lsv2_pt_{}_0a1b2c3d4e",
    "first line\nsk-{}",
    '[["Authorization", "Basic {}"]]',
    "https://hooks.slack.com/services/T01/B02/{}",
    "https://files.example/a.png?sv=2024&sig={}&sp=r",
]
PASSWORDS = [
    "postgres://app:{}@db/main",
    "export DB_PASSWORD={}",
    "DB_PASS={}",
    "curl -u admin:{} localhost",
    "deploy --password {} --user ada",
    "mysql -u root -p{} shop",
    "sshpass -p '{}' ssh nas",
    "Server=db;Uid=app;Pwd={};",
    "- **Password:** {}",
    "- **Wifi password**: `{}`",
    "The password for the NAS is {} since May.",
    "| password | {} |",
    "Her password was changed to {}",
    "数据库密码是{}",
    '["mysql", "--password", "{}"]',
    '{{"name": "DB_PASSWORD", "value": "{}"}}',
    "<password>{}</password>",
]


def forms(text):
    """As it is, as an argument in JSON, and in JSON that is itself a string in JSON."""
    once = json.dumps({"command": text}, ensure_ascii=False)
    return [
        mask_secrets(text),
        json.loads(mask_secrets(once))["command"],
        json.loads(json.loads(mask_secrets(json.dumps([once], ensure_ascii=False)))[0])["command"],
    ]


@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_bare_key_is_masked(prefix):
    for seed in range(20):
        assert forms(f"Try {prefix}{drawn(40, seed=seed)} next.") == ["Try [secret] next."] * 3


@pytest.mark.parametrize(
    ("template", "secret"), [*((one, HEX) for one in ANNOUNCED), *((one, PASSWORD) for one in PASSWORDS)]
)
def test_a_secret_is_masked_and_json_stays_json(template, secret):
    for masked in forms(template.format(secret)):
        assert (secret in masked, "[secret]" in masked) == (False, True)
        assert mask_secrets(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "ask-me-anything-about-the-quarterly-plan",
        "max_tokens: 100000",
        "the key: expense_form",
        "http://a:80/b",
        "The password is stored in the vault, and a password reset takes a day.",
        "--- PASS: TestCheckout2 (0.01s)",
        "pass: 1234567 fail: 0",
        "docker run -u 1000:1000 app",
        "api_key=os.environ['KEY']",
        "password: str | None",
        "export API_KEY=$OPENAI_API_KEY",
        "Set api_key: <your-key-here>",
        "test_that_a_long_name_of_many_words_is_no_key_at_all",
        "get_AbstractSingletonProxyFactoryBeanConfiguration",
        f"commit {HEX}{HEX[:8]}",
        f"order-{uuid.UUID(HEX)}",
        f"cache_key={HEX}",
        f"call_{KEY}",
        f"chatcmpl-{KEY}",
        f"photo_{KEY}.png",
        f'{{"id": "widget_{KEY}"}}',
    ],
)
def test_ordinary_text_is_not_masked(text):
    assert forms(text) == [text] * 3


@pytest.mark.parametrize(
    ("template", "password"),
    [
        ("password: {}", "Xk9&mQ2$vL7p"),
        ("DB_PASSWORD={}", "ab;Zq81kLmN0p"),
        ('{{"password":"{}"}}', "Summer(2024)"),
        ('{{"password":"{}"}}', "$Secret123x"),
        ("postgres://u:{}@db/x", "p@ssW0rd99"),
        ("**Password:** {}\nThe NAS is upstairs.", "correct horse battery staple"),
        ("/login?password={}&user=ada", PASSWORD),
        ("Uid=app;Pwd={};Initial Catalog=shop;", PASSWORD),
    ],
)
def test_a_password_is_masked_whole_and_no_further(template, password):
    assert forms(template.format(password)) == [template.format("[secret]")] * 3


def test_a_masked_number_leaves_json_valid():
    masked = mask_secrets(f'{{"password":1234567,"token":"{KEY}"}}')
    assert json.loads(masked) == {"password": "[secret]", "token": "[secret]"}


def test_any_json_stays_json():
    rng = random.Random(0)
    parts = [
        *(one.split("{")[0] for one in [*ANNOUNCED, *PASSWORDS]),
        HEX,
        PASSWORD,
        *"\"'\\\n :@",
        "password",
    ]
    for _ in range(5000):
        texts = ["".join(rng.choices(parts, k=rng.randrange(1, 5))) for _ in range(3)]
        document = json.dumps({texts[0]: texts[1], "other": [texts[2], 1]}, ensure_ascii=rng.random() < 0.5)
        assert len(json.loads(mask_secrets(document))) == 2, document


def test_two_masked_values_are_still_two_versions(story):
    story.write("token", "sk-" + KEY)
    story.write("token", "sk-" + KEY[::-1])
    assert rows(story.store, "select content from versions") == [("[secret]",)] * 2


def test_a_scope_that_looks_like_a_key_stays_readable(store):
    with mt.run(scope=f"tenant_{KEY}"):
        pass
    assert rows(store, "select scope from runs") == [(f"tenant_{KEY}",)]
