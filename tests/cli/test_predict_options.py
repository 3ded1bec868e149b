def test_predict_has_the_options_that_its_messages_name(command, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("state,action,reward,next_state\na,go,1,b\nb,go,1,c\n")
    assert "--loose-ends terminal" in command("predict", log, "--gamma", 1).err
    assert command("predict", log, "--gamma", 1, "--loose-ends", "terminal", "--json").json["values"] == {
        "a": 2,
        "b": 1,
    }
