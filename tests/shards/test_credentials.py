"""Where S3 keys come from, and their renewal. The metadata service, too, is on this machine."""

import json
import os
import re
import sys
import time

import pytest

import voxmill
from loader_support import contents
from shard_support import epoch
from stores import HOST, Answer, free_ports
from voxmill import errors

URL = "s3://bucket/speech"
EXPIRED = Answer(400, {}, b"<Error><Code>ExpiredToken</Code></Error>")


def signer(request):
    """The key and the region that a request was signed with."""
    return re.search(r"Credential=([^/]+)/\d+/([^/]+)/", request.headers["Authorization"]).groups()


def accept(web, *keys):
    web.fault = lambda request: None if signer(request)[0] in keys else EXPIRED


def keys(name):
    return f"aws_access_key_id = {name}\naws_secret_access_key = untold-secret\n"


@pytest.fixture
def aws(web, tmp_path, monkeypatch):
    """`~/.aws`, with no keys in the environment."""
    assert os.environ["AWS_METADATA_ENDPOINT"].startswith(f"http://{HOST}:")
    for name in (
        "ACCESS_KEY_ID",
        "SECRET_ACCESS_KEY",
        "SESSION_TOKEN",
        "CONFIG_FILE",
        "SHARED_CREDENTIALS_FILE",
    ):
        monkeypatch.delenv(f"AWS_{name}")
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".aws").mkdir()
    return tmp_path / ".aws"


def program(aws, life=None):
    """A profile whose program gives `key1`, then `key2` and so on."""
    expiry = f"(datetime.now(timezone.utc) + timedelta(seconds={life})).isoformat()" if life else None
    (aws / "new keys.py").write_text(f"""
import json
from datetime import datetime, timedelta, timezone
with open(__file__ + ".runs", "a") as runs:
    runs.write("x")
    key = f"key{{runs.tell()}}"
print(json.dumps(dict(Version=1, AccessKeyId=key, SecretAccessKey="untold", Expiration={expiry})))
""")
    (aws / "config").write_text(f'[default]\ncredential_process = {sys.executable} "{aws}/new keys.py"\n')


def test_a_new_loader_takes_new_keys_from_the_environment(web, packed, monkeypatch):
    old = voxmill.Loader(URL, max_duration=10, on_error="skip")
    accept(web, "renewed")
    with pytest.raises(errors.FileError, match="have expired"):
        list(old)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "renewed")
    assert contents(old) == epoch(packed)
    accept(web, "third")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "third")
    assert epoch(URL) == epoch(packed)


def test_a_running_loader_keeps_its_keys_when_another_bucket_gets_others(web, packed, monkeypatch):
    (web.folder.parent / "other").symlink_to(web.folder)
    loader, seen = voxmill.Loader(URL, max_duration=10), set()
    web.fault = lambda request: seen.add((request.path.split("/")[1], signer(request)[0]))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "second")
    assert epoch("s3://other/speech") == contents(loader)
    assert seen == {("bucket", "untold-id"), ("other", "second")}


def test_profiles_give_keys_region_and_endpoint(web, aws, monkeypatch):
    def signed():
        seen = set()
        web.fault = lambda request: seen.add((*signer(request), request.headers["X-Amz-Security-Token"]))
        assert len(voxmill.Manifest.read(URL)) == 300
        return seen

    endpoint = os.environ["AWS_ENDPOINT_URL"]
    (aws / "credentials").write_text(f"[default]\n{keys('usual')}[lab]\n{keys('lab')}aws_session_token=a=b\n")
    (aws / "config").write_text(
        f"[default]\nregion = eu-north-1\nendpoint_url = {endpoint}\n{keys('overridden')}"
        f"# A comment\n[profile lab]\ns3 =\n  region = nested\nregion=eu-west-3\nservices = local\n"
        f"[services local]\ns3 =\n  endpoint_url = {endpoint}\n"
    )
    assert signed() == {("usual", "eu-north-1", None)}
    monkeypatch.setenv("AWS_PROFILE", "lab")
    assert signed() == {("lab", "eu-west-3", "a=b")}
    # Were the profile's endpoint ignored, this proxy would keep the request on this machine.
    monkeypatch.setenv("AWS_PROXY_URL", endpoint)
    monkeypatch.setenv("AWS_PROXY_EXCLUDES", HOST)
    monkeypatch.setenv("VOXMILL_OUTAGE_SECONDS", "0")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert signed() == {("lab", "eu-west-3", "a=b")}
    monkeypatch.delenv("AWS_PROFILE")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION"):
        monkeypatch.setenv(name, "given")
    assert signed() == {("given", "given", None)}


def test_a_run_waits_for_expired_keys_to_be_replaced_in_their_file(web, aws, packed, caplog):
    (aws / "credentials").write_text(f"[default]\n{keys('old')}")
    loader = voxmill.Loader(URL, max_duration=10, on_error="skip")
    (aws / "next").write_text(f"[default]\n{keys('new')}")

    def renew_once_told(request):
        if "have expired" in caplog.text and (aws / "next").exists():
            (aws / "next").replace(aws / "credentials")
        return None if signer(request)[0] == "new" else EXPIRED

    web.fault = renew_once_told
    assert contents(loader) == epoch(packed)


def test_a_credential_process_runs_again_only_when_its_keys_are_refused(web, aws, packed):
    program(aws)
    accept(web, "key1")
    assert epoch(URL) == epoch(packed)
    loader = voxmill.Loader(URL, max_duration=10)
    accept(web, "key2")
    assert contents(loader) == epoch(packed)
    assert (aws / "new keys.py.runs").read_text() == "xx"


def test_a_credential_process_runs_again_before_its_keys_are_refused(web, aws):
    program(aws, life=4)
    seen = []
    web.fault = lambda request: seen.append(signer(request)[0])
    voxmill.Manifest.read(URL)
    time.sleep(2.1)
    voxmill.Manifest.read(URL)
    assert seen[0] == "key1" != seen[-1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (None, "is in neither"),
        ("sso_session = work", "export-credentials --profile lab"),
        (f"role_arn = arn:aws:iam::1:role/a\n{keys('a')}", "role_arn"),
        ("aws_secret_access_key = untold", "only one of"),
        ("credential_process = sh -c 'echo untold; echo untold >&2; exit 3'", "failed .*3"),
        ("credential_process = /no/such/program untold", "did not start"),
        (f"credential_process = echo '{json.dumps({'SecretAccessKey': 'untold'})}'", "did not print keys"),
    ],
)
def test_a_profile_that_gives_no_keys_is_refused_and_not_quoted(web, aws, monkeypatch, settings, message):
    monkeypatch.setenv("AWS_PROFILE", "lab")
    (aws / "config").write_text(f"[profile lab]\n{settings}\n" if settings else "")
    with pytest.raises(errors.OptionError, match=message) as caught:
        voxmill.Manifest.read(URL)
    assert ("untold" in str(caught.value), web.requests) == (False, [])


def test_having_no_credentials_is_not_waited_out(aws, monkeypatch):
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", f"http://{HOST}:{free_ports(1)[0]}")
    with pytest.raises(errors.FileError, match="no credentials are set") as caught:
        voxmill.Manifest.read(URL)
    assert "gave up" not in str(caught.value)
