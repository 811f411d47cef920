import json
from http.client import HTTPConnection

import pytest

from mmagri.errors import InputError


def ask(server, method, path, headers=None, body=None, token=None):
    connection = HTTPConnection(*server.server_address)
    connection.request(method, (f"/{server.token}" if token is None else token) + path, body, headers or {})
    response = connection.getresponse()
    return response.status, response.read()


def own_origin(server):
    return {"Origin": f"http://127.0.0.1:{server.server_address[1]}"}


def edit_of(server):
    [key, _] = server.session.dataset.photos
    return json.dumps({"photo": key, "revision": "", "action": "mark_empty", "label": "fruit"})


def test_it_listens_on_loopback_and_answers_its_own_page(scene, serve):
    server = serve(scene.root)
    assert server.socket.getsockname()[0] == "127.0.0.1"
    assert ask(server, "GET", "/api/folder", {"Host": "localhost:9000"})[0] == 200
    assert ask(server, "POST", "/api/edit", own_origin(server), edit_of(server))[0] == 200
    assert json.loads((scene.root / "a.json").read_text())["shapes"] == []


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "other.example", "Origin": "http://other.example"},
        {"Host": "localhost.other.example"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_origins_can_neither_read_nor_write(scene, serve, headers):
    server = serve(scene.root)
    assert ask(server, "GET", "/api/folder", headers)[0] == 403
    assert ask(server, "POST", "/api/edit", headers, edit_of(server))[0] == 403
    assert not (scene.root / "a.json").exists()


def test_knowing_the_port_is_not_enough(scene, serve):
    server = serve(scene.root)
    for token in ("", "/", f"/{server.token[:-1]}", f"/{serve(scene.root).token}"):
        status, message = ask(server, "GET", "/api/folder", token=token)
        assert (status, b"address that it printed" in message) == (403, True)
        assert ask(server, "POST", "/api/edit", own_origin(server), edit_of(server), token)[0] == 403
    assert not (scene.root / "a.json").exists()


def test_no_address_names_a_file_and_bad_requests_get_a_message(scene, serve):
    server = serve(scene.root)
    own = own_origin(server)
    for path in ("/a.png", "/../server.py", "/page/../session.py", "/api/edit"):
        assert ask(server, "GET", path)[0] == 404
    assert b"no such photo" in ask(server, "GET", "/api/view?photo=../data/a.png&channel=colour")[1]
    key = next(iter(server.session.dataset.photos))
    assert b"k from 2 to" in ask(server, "GET", f"/api/regions?photo={key}&k=9999&weights=nan")[1]
    assert [ask(server, "POST", "/api/edit", own, body)[0] for body in ("{", "[]", "{}", "")] == [400] * 4
    assert ask(server, "POST", "/api/edit", {}, edit_of(server))[0] == 403


def test_a_port_in_use_is_named(scene, serve):
    with pytest.raises(InputError, match="--port"):
        serve(scene.root, serve(scene.root).server_address[1])
