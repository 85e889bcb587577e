import random
import tempfile
from pathlib import Path

import botocore.config
import botocore.session
import pytest

from runner import Failed, Input, Record, Refused
from runner.inputs import buckets
from tests.support.clusters import s3_server
from tests.support.watching import all_text, bytes_in

USERS = {"admin": ["Admin"], "guest": ["Read:open", "List:open"]}


@pytest.fixture(scope="module")
def endpoint():
    with tempfile.TemporaryDirectory() as folder, s3_server(Path(folder), USERS) as url:
        yield url


@pytest.fixture(scope="module")
def store(endpoint, shards):
    """The administrator's own client, and two buckets with the same shards."""
    client = botocore.session.Session().create_client(
        "s3",
        "us-east-1",
        endpoint_url=endpoint,
        aws_access_key_id="admin",
        aws_secret_access_key="admin-s3cr3t",
        config=botocore.config.Config(signature_version="s3v4"),
    )
    for bucket in ("open", "closed"):
        client.create_bucket(Bucket=bucket)
        for file in shards.iterdir():
            client.put_object(Bucket=bucket, Key=f"set/{file.name}", Body=file.read_bytes())
    return client


@pytest.fixture(autouse=True)
def as_guest(endpoint, store, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "guest")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "guest-s3cr3t")


@pytest.mark.parametrize("names", ["{0..5}.tar", "*.tar", "[0-5].tar", "", "{0,1,2,3,4,5}.t?r"])
def test_braces_globs_and_prefixes_name_the_same_objects(shards, names):
    found = {file.name: file.read_bytes() for file in Input(f"s3://open/set/{names}").files()}
    assert found == bytes_in(shards)


def test_shards_in_a_bucket_give_the_local_bytes_however_they_are_named(run_task, resized):
    record = run_task("wds_resize", {"data.in": "s3://open/set/{0..5}.tar"})
    assert bytes_in(record.path / "shards") == resized
    assert run_task("wds_resize", {"data.in": "s3://open/set"}).units["reused"] == 6


def test_ray_reads_the_bucket_too(cli, resized, monkeypatch):
    with tempfile.TemporaryDirectory(prefix="ray") as folder:
        monkeypatch.setenv("RAY_TMPDIR", folder)
        monkeypatch.delenv("RAY_ADDRESS", raising=False)
        result = cli("task=wds_resize", "data.in=s3://open/set/{0..5}.tar", "engine=ray")
    assert result.returncode == 0, result.stderr
    assert bytes_in(Record.load(result.stdout.strip()).path / "shards") == resized


def test_a_denied_and_a_missing_shard_fail_by_name_and_are_all_that_is_read_later(
    cli, store, shards, resized, monkeypatch, tmp_path
):
    given = "data.in=s3://closed/set/0.tar::s3://open/set/{1..4}.tar::s3://open/set/5.late.tar"
    first = cli("task=wds_resize", given)
    assert "4 computed, 2 failed" in first.stderr
    assert "s3://closed/set/0.tar: the store denied access (403)" in first.stderr
    assert "s3://open/set/5.late.tar: the store has no such object (404)" in first.stderr

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "admin")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "admin-s3cr3t")
    store.put_object(Bucket="open", Key="set/5.late.tar", Body=(shards / "5.tar").read_bytes())
    second = cli("task=wds_resize", given)
    store.delete_object(Bucket="open", Key="set/5.late.tar")
    assert "2 computed, 4 reused" in second.stderr
    assert bytes_in(tmp_path / "outputs/wds_resize/latest/shards") == resized
    assert "s3cr3t" not in first.stderr + second.stderr + all_text(tmp_path / "outputs")


def test_an_object_is_read_in_blocks_and_fails_if_it_changes_midway(store, monkeypatch):
    monkeypatch.setattr(buckets, "BLOCK", 100_000)
    content = random.Random(0).randbytes(950_000)
    store.put_object(Bucket="open", Key="big", Body=content)
    (file,) = Input("s3://open/big").files()
    assert file.read_bytes() == content
    with file.open() as stream:
        assert stream.read(10) == content[:10]
        store.put_object(Bucket="open", Key="big", Body=content[::-1])
        with pytest.raises(Failed, match="changed while"):
            stream.read()
    assert Input("s3://open/big").files()[0].stamp != file.stamp


def test_signed_urls_are_read_and_kept_nowhere(cli, store, resized, tmp_path):
    def run(seconds):
        where = [{"Bucket": "closed", "Key": f"set/{n}.tar"} for n in range(6)]
        urls = [store.generate_presigned_url("get_object", each, seconds) for each in where]
        result = cli("task=wds_resize", f"data.in={'::'.join(urls)}")
        kept = result.stderr + all_text(tmp_path / "outputs")
        assert not [url for url in urls if url.rpartition("Signature=")[2] in kept]
        return Record.load(result.stdout.strip())

    assert bytes_in(run(600).path / "shards") == resized
    assert run(700).units["reused"] == 6


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("s3://closed/set/{0..5}.tar", r"denied access \(403\)"),
        ("s3://closed/set/*.tar", r"denied access \(403\)"),
        ("s3://open/set/{7..9}.tar", r"no such object \(404\)"),
        ("s3://open/set/*.tgz", "nothing matches"),
    ],
)
def test_an_input_of_which_nothing_can_be_read_is_refused(url, words):
    with pytest.raises(Refused, match=words):
        Input(url).files()


def test_missing_credentials_are_refused_with_the_fix(cli, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    result = cli("task=wds_resize", "data.in=s3://open/set/0.tar")
    assert (result.returncode, "found no credentials" in result.stderr) == (2, True)
