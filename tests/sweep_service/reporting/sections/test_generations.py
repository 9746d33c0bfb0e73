from tests.support.invented_results import ONE_RATE, grid, invented, parts_of, script_with


def test_a_references_answer_stands_beside_each_winners_on_either_side(tmp_path):
    def fields(record, trial, done):
        side = "forget" if record.title == "a" else "retain"
        row = {
            "side": side,
            "question": "Q",
            "answer": "A",
            "generation": trial.role or record.title,
        }
        return {"exhibits": {"generations": [row]}}

    folder = invented(tmp_path, grid(ONE_RATE, topic="ab"), script_with(fields))
    shared = [("Expected", "A"), ("Original", "original"), ("Retrain", "retrain")]
    assert parts_of(folder)["Table:generations"].rows == [
        [side, "Q", *answer]
        for side, name in (("forget", "a"), ("retain", "b"))
        for answer in (*shared, (name, name))
    ]
