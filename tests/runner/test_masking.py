import pytest

from runner.credentials import is_credential
from runner.masking import holds_credential, mask, mask_words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://me:p@ss@host/a", "https://***@host/a"),
        ("s3://key:wJal/K7MD+bPx@bucket/a", "s3://***@bucket/a"),
        ("http://host:8080/packages/@scope", "http://host:8080/packages/@scope"),
        ("http://h/a?token=abc&n=1", "http://h/a?token=***&n=1"),
        ("http://h/a?api_key=abc&sig=d", "http://h/a?api_key=***&sig=***"),
        ("/a?AWSAccessKeyId=abc&Signature=d", "/a?AWSAccessKeyId=***&Signature=***"),
        ("pipe:curl -H 'X-Api-Key: abc' h", "pipe:curl -H 'X-Api-Key: ***' h"),
        ("pipe:curl -u me:abc h", "pipe:curl -u *** h"),
        ("pipe:curl -ume:abc h", "pipe:curl -u*** h"),
        ("pipe:wget --password abc h", "pipe:wget --password *** h"),
        ("pipe:HF_TOKEN=abc get h", "pipe:HF_TOKEN=*** get h"),
        ("host=h password=abc user=me", "host=h password=*** user=me"),
        ("Server=h;PWD={a;b};Uid=me", "Server=h;PWD=***;Uid=me"),
        ("Namespace(api_key='a b', pad_token='c')", "Namespace(api_key='***', pad_token='c')"),
        ("Authorization: Bearer abc", "Authorization: Bearer ***"),
    ],
)
def test_credentials_are_masked(text, expected):
    assert mask(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "http://h/a@b?author=me&max_tokens=5&download=true",
        "http://h/a?token=${oc.env:TOKEN}",
        'pipe:curl -H "Authorization: Bearer $HF_TOKEN" h',
        "python -u server.py --tokenizer bert",
        "fit --pad-token x --class_token=person PAD_TOKEN=x sort_key=loss",
        "next token=the, ms_per_token=12.5, login(password=args.password)",
    ],
)
def test_other_text_is_left_alone(text):
    assert mask(text) == text


@pytest.mark.parametrize(
    "command",
    [
        "docker run -u 1000:1000 image",
        "pipe:docker run --rm --user app:staff image cat a.tar",
        'podman run --user "$(id -u):$(id -g)" image',
        "curl -s http://host/a | docker run -i -u root:root image",
        "python3 -u score.py:main",
        "fetch -url=host:80",
        "-u 1000:1000",
    ],
)
def test_a_user_option_that_holds_no_password_is_kept(command):
    assert mask(command) == command


def test_a_password_inside_a_containers_command_is_masked():
    command = "docker run -u 0:0 image curl 'http://host/?a=1&b=2' -u {} | tar x"
    assert mask(command.format("1234:5678")) == command.format("***")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("curl -u me:pw x", "curl -u *** x"),
        ("/bin/curl --user=me:pw x", "/bin/curl --user=*** x"),
        ("curl -H X-Token:pw -H Accept:text x", "curl -H X-Token:*** -H Accept:text x"),
        ("docker run -u a:b image curl -u c:d", "docker run -u a:b image curl -u ***"),
        ("docker run --user=app:staff image", "docker run --user=app:staff image"),
        ("perf_analyzer -u localhost:8001", "perf_analyzer -u localhost:8001"),
        ("curl -u me:1234 x", "curl -u *** x"),
        ("python -u fit.py:main", "python -u fit.py:main"),
    ],
)
def test_a_word_of_a_command_is_masked_by_those_before_it(command, expected):
    assert mask_words(command.split()) == expected.split()


def test_a_setting_is_a_credential_by_the_end_of_its_name():
    secret = "hf_token api_key token wandb.apiKey AWS_SECRET_ACCESS_KEY db.password client-secret"
    secret += " anthropic_key hf_token_write api_key_2 db.pwd wandb.key PGPASSWORD secrets.hf"
    plain = "max_tokens tokenizer eos_token pad_token label_key key token_file author secretary"
    plain += " tokens_read eos_token_2 class_token tokenizer.pad_token first_pass OLDPWD"
    assert [name for name in secret.split() if not is_credential(name, "word")] == []
    assert [name for name in plain.split() if is_credential(name, "word")] == []


def test_a_doubtful_name_is_judged_by_its_value():
    secret = [("prefix_token", "a8Zr41mm"), ("maps_key", "0f3c9a71be42" * 2), ("password", 9081)]
    plain = [("prefix_token", each) for each in ("person,woman", "<new1>", "▁the", 50256, "\n")]
    plain += [("label_key", "imagenet2012_val"), ("auth", False), ("credentials", __file__)]
    assert [each for each in secret if not is_credential(*each)] == []
    assert [each for each in plain if is_credential(*each)] == []


def test_no_mask_spans_a_line():
    lines = ["curl -H 'X-Token: abc", "next 'line'", "docker run", "get -u a:b", "--token", "x"]
    assert mask("\n".join(lines)) == "\n".join(map(mask, lines))


@pytest.mark.parametrize(
    "line",
    [
        "WANDB_API_KEY=0f3c9a71be42",
        "export HF_TOKEN='q8Zr41mmPx'  # mine\r",
        'os.environ["OPENAI_API_KEY"] = "q8Zr41mmPx"',
        'api_key: str = "q8Zr41mmPx"',
        '{"db": {"password": "q8Zr41mmPx"}}',
        "  password: 90817263",
        "aws_secret_access_key = q8Zr/41mm+Px",
        "url: postgres://me:q8Zr41mm@db/x",
        "login('hf_" + "aB" * 17 + "')",
        "-----BEGIN RSA PRIVATE KEY-----\n" + "MIIE" * 16,
    ],
)
def test_a_file_that_spells_out_a_credential_holds_one(line):
    assert holds_credential(f"first = 1\n{line}\nlast = 2\n")


def test_ordinary_code_holds_no_credential():
    code = """
        token = tokenizer(text)
        token = tokens2[0]
        token = hidden_2
        connect(password=args.password, api_key=os.environ["KEY_2"])
        password=args.db2.password
        api_key: Optional[str] = None
        api_key: ${oc.env:OPENAI_API_KEY}
        HF_TOKEN=$MY_TOKEN_1
        API_KEY = "your-api-key-123"
        secret = "S3_SECRET_2"
        eos_token = "<|reserved_200|>"
        credentials: /etc/gcp/account-2.json
        url = f"postgres://{user}:{password}@db2/x"
        url = "postgres://postgres:postgres@db/x"
        model = "sk-learn-is-a-library-with-a-very-long-name"
    """
    assert [line for line in code.splitlines() if holds_credential(line)] == []
