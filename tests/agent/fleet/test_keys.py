import base64
import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from quickthorn.config.schema import load_config
from quickthorn.errors import InputError
from quickthorn.fleet.key_files import read_key
from quickthorn.fleet.keys import SigningKey, verify
from quickthorn.fleet.protocol import read_offer

KEY = SigningKey.generate()
SIGNED = KEY.sign("test", {"serial": 7})


def test_keygen_prints_the_config_that_trusts_its_key_and_replaces_nothing(cli, key_path, tmp_path):
    (tmp_path / "config.yaml").write_text(cli("keygen", "-o", key_path).stdout)
    public = read_key(key_path).public
    assert load_config(tmp_path / "config.yaml").updates.trusted_keys == (public,)
    assert (key_path.stat().st_mode & 0o777, (tmp_path / "fleet.key.pub").read_text()) == (0o600, f"{public}\n")
    assert "exists" in cli("keygen", "-o", key_path, status=2).stderr
    assert read_key(key_path).public == public


def test_openssl_reads_the_key_and_makes_the_same_signature(key, key_path, tmp_path):
    (tmp_path / "covered").write_bytes(b'quickthorn test\0{"serial":7}')
    command = ["openssl", "pkeyutl", "-sign", "-rawin", "-inkey", key_path, "-in", tmp_path / "covered"]
    ours = json.loads(key.sign("test", {"serial": 7}))["signature"]
    assert base64.b64decode(ours) == subprocess.check_output(command)


def test_a_signature_holds_for_one_purpose_key_and_text():
    assert verify("test", SIGNED, [KEY.public]) == (KEY.public, b'{"serial":7}')
    other = SigningKey.generate().public
    for purpose, payload, trusted, problem in [
        ("another", SIGNED, [KEY.public], "altered"),
        ("test", SIGNED.replace(b":7}", b":8}"), [KEY.public], "altered"),
        ("test", SIGNED.replace(KEY.public.encode(), other.encode()), [other], "altered"),
        ("test", SIGNED, [other], "not trusted"),
        ("test", SIGNED, [], "not trusted"),
        ("test", b'{"serial":7}', [KEY.public], "not signed"),
        ("test", b'{"body":' + b"[" * 16_000, [KEY.public], "not signed"),
    ]:
        with pytest.raises(InputError, match=problem):
            verify(purpose, payload, trusted)


@given(st.integers(0, len(SIGNED)), st.integers(0, 3), st.binary(max_size=4))
def test_no_edit_of_a_signed_message_yields_another_text(start, length, inserted):
    try:
        opened = verify("test", SIGNED[:start] + inserted + SIGNED[start + length :], [KEY.public])
    except InputError:
        return
    assert opened == (KEY.public, b'{"serial":7}')


@given(st.dictionaries(st.sampled_from(["version", "gateway", "serial", "sha256"]), st.integers() | st.text()))
def test_an_incomplete_offer_is_refused(fields):
    with pytest.raises(InputError, match=r"not an update|upgrade Quickthorn"):
        read_offer(json.dumps(fields).encode())


OFFER = {"version": 1, "gateway": "@all", "serial": 1, "sha256": "0" * 64, "size_bytes": 1}


@given(st.sampled_from(list(OFFER)), st.integers() | st.text() | st.sampled_from(["../" + "0" * 64, "0" * 64 + "\n"]))
def test_an_offer_names_a_hash_and_a_bounded_size_or_is_refused(field, value):
    try:
        offer = read_offer(json.dumps(OFFER | {field: value}).encode())
    except InputError:
        return
    assert bytes.fromhex(offer.sha256).hex() == offer.sha256
    assert (len(offer.sha256), offer.serial > 0, 0 < offer.size_bytes <= 64 << 20) == (64, True, True)


def test_the_two_halves_of_a_key_are_not_mixed_up_and_the_private_one_is_never_shown(key, key_path, tmp_path):
    with pytest.raises(InputError, match=r"not its \.pub"):
        read_key(tmp_path / "fleet.key.pub")
    secret = key_path.read_text().splitlines()[1]
    (tmp_path / "config.yaml").write_text(f"updates:\n  trusted_keys: {secret}\n")
    with pytest.raises(InputError, match=r"line 2.*expected a public key") as refusal:
        load_config(tmp_path / "config.yaml")
    assert secret not in str(refusal.value)
