"""Which values count as secret. All of these are dummies."""

from pathlib import PurePath

import pytest

from treadle_plugins.factory.leaks import values

VALUE = "dummy-value-one"
RANDOM = "d0m1y2D3u4M5m6Y7d8u9m0"


def secrets_in(content, name=".env"):
    return {value for _, value in values.in_file(PurePath(name), content.encode(errors="surrogateescape"))}


@pytest.mark.parametrize(
    "content",
    [
        f"DEBUG=0\nAPI_KEY={VALUE}\n",
        f"\ufeffexport DB_PASSWORD='{VALUE}' # mine\r\n",
        f"SECRET_KEY_BASE = {VALUE}  # mine",
        f'{{"port":80,"db":{{"user":"somebody","password":"{VALUE}"}}}}',
        f"db:\n  clientSecret: {VALUE}\n",
        f"DATABASE_URL=postgres://app:{VALUE}@localhost:5432/app",
        f"HOOK=https://example.invalid/send?user=somebody&token={VALUE}",
        f"//example.invalid/:_authToken={VALUE}",
        f"machine example.invalid login me password {VALUE}",
        f"<server><password>{VALUE}</password></server>",
        f"define('DB_PASSWORD', '{VALUE}');",
    ],
)
def test_a_secret_is_found_in_each_format(content):
    assert secrets_in(content) == {VALUE}


@pytest.mark.parametrize(
    "content",
    [
        f"ANYTHING={RANDOM}",
        f"{RANDOM}\n",
        f"HOOK=https://example.invalid/services/{RANDOM}",
        f"DSN=https://{RANDOM}@example.invalid/1",
    ],
)
def test_a_random_value_needs_no_telling_name(content):
    assert secrets_in(content) == {RANDOM}


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\\n"])
def test_each_line_of_a_private_key_is_a_secret(line_end):
    lines = ["-----BEGIN PRIVATE KEY-----", "dummy" * 8, "other" * 8, "-----END PRIVATE KEY-----"]
    assert secrets_in(line_end.join(lines), "server.pem") == set(lines[1:3])


def test_a_binary_key_store_is_one_secret():
    content = "\0\udcffdummy key store\n\0"
    assert secrets_in(content, "upload.jks") == {content}


@pytest.mark.parametrize(
    "line",
    [
        *("DEBUG=0", "PORT=5432", "HOST=localhost", "NODE_ENV=development", "APP_NAME=My little shop"),
        *("API_URL=http://localhost:8080/api/v1", "DATABASE_URL=postgres://postgres:postgres@localhost/app"),
        *("DB_PASSWORD=", "DB_PASSWORD=password", "API_KEY=your-key-here", "API_KEY=${OTHER_API_KEY}"),
        *("TOKEN_TTL=31536000", "SORT_KEY=created_at", "SECRET_FILE=conf/secret.txt", "AUTH=127.0.0.1:9000"),
        *("AUTH_URL=https://login.example.invalid/oauth2", "GOOGLE_CREDENTIALS=/etc/app/account.json"),
        *(f"PUBLIC_KEY={RANDOM}", f"BUILT_FROM={'1a2b' * 10}", "HANDLER=AbstractRequestHandlerFactory"),
        *("MAX_TOKENS=10000000", "AUTH_ENABLED=sometimes"),
    ],
)
def test_an_ordinary_value_is_no_secret(line):
    assert not secrets_in(line)
