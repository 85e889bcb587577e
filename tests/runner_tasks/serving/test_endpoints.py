import pytest

from runner_tasks.serving.endpoint import Endpoint


@pytest.mark.parametrize(
    ("address", "text", "tls"),
    [
        (" Pipeline+HTTP://LocalHost:80/uci/ ", "pipeline+http://localhost:80/uci", False),
        ("kserve+https://localhost/m", "kserve+https://localhost:443/m", True),
        ("general+grpcs://[::1]:9292", "general+grpcs://[::1]:9292", True),
        ("feed+http://ann:pw@localhost/m?key=k", "feed+http://localhost:80/m", False),
    ],
)
def test_an_address_is_shown_in_one_form_and_without_credentials(address, text, tls):
    endpoint = Endpoint.parse(address)
    assert (str(endpoint), endpoint.tls) == (text, tls)


def test_a_login_becomes_basic_authorization():
    endpoint = Endpoint.parse("feed+http://Aladdin:open%20sesame@localhost/m")
    assert endpoint.authorization == "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="  # RFC 7617's example


def test_a_path_cant_break_the_request_line():
    endpoint = Endpoint.parse("feed+http://localhost/a%20b%0D%0Ac?q=1 2")
    assert endpoint.target(f"/{endpoint.path}") == "/a%20b%0D%0Ac?q=1%202"


def test_a_colon_in_a_path_is_sent_as_it_is():
    endpoint = Endpoint.parse("json+http://localhost/v1/models/m:predict")
    assert endpoint.target(f"/{endpoint.path}") == "/v1/models/m:predict"


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("127.0.0.1:9292", "looks like"),
        ("general+brpc://localhost", "needs a port"),
        ("general+brpc://localhost:99999", "out of range"),
    ],
)
def test_a_bad_address_says_why(address, words):
    with pytest.raises(ValueError, match=words):
        Endpoint.parse(address)
