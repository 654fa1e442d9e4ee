from support import command


def test_bad_usage_exits_with_2():
    assert "unrecognized subcommand" in command("nonsense", status=2).stderr
    assert "threads must be" in command("completions", "bash", "--threads", "0", status=2).stderr


def test_completions_know_the_flags():
    assert "--threads" in command("completions", "bash").stdout
