from dymag_ode.cli import display


def test_a_log_hears_of_a_stage_only_once_that_stage_is_slow(monkeypatch, capsys):
    now = [0]
    monkeypatch.setattr(display, "monotonic", lambda: now[0])
    with display.progress_bars() as show:
        for now[0], done in ((60, 0), (65, 1), (71, 2), (75, 3), (99, 4)):
            show("Features", done, 4)
    assert capsys.readouterr().err == "Features: 50%\n"
