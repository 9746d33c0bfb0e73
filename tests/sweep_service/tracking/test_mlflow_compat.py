from sweep_service.tracking.mlflow_compat import replace_artifacts


def test_one_folder_of_artifacts_is_replaced_and_the_others_stay(tmp_path):
    artifacts = tmp_path / "artifacts"
    artifacts.mkdir()
    (artifacts / "notes.txt").write_text("mine")
    for name in ("first", "second"):
        (tmp_path / name / "figures").mkdir(parents=True)
        (tmp_path / name / f"figures/{name}.png").write_text(name)
        replace_artifacts(None, artifacts.as_uri(), "report", str(tmp_path / name))
        files = {str(path.relative_to(artifacts)) for path in artifacts.rglob("*.*")}
        assert files == {"notes.txt", f"report/figures/{name}.png"}
