from support import command


def test_bad_usage_exits_with_2():
    assert "unrecognized subcommand" in command("nonsense", status=2).stderr
    assert "--threads is 0" in command("completions", "bash", "--threads", "0", status=2).stderr


def test_completions_know_the_flags():
    assert "--threads" in command("completions", "bash").stdout


def test_a_list_may_start_with_a_negative_number(tmp_path):
    command("demo", tmp_path)
    assert "12 utterances" in command("epoch", tmp_path / "data", "--gain-db", "-6,6").stdout
