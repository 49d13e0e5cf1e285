from validator.suites.model import read_suite


def test_a_suite_is_made_again_from_a_recipe_in_its_own_folder(run, board, kit, tints):
    folder = board / "suites" / tints.id
    for name in ("cat.png", "horse.png"):
        (folder / name).write_bytes((kit / name).read_bytes())
    recipe = folder / "recipe.toml"
    recipe.write_text(edited := recipe.read_text().replace(tints.title, "Edited"))
    run("suite", "triggers", folder, "--recipe", recipe, "--force")
    assert read_suite(folder).title == "Edited"
    assert recipe.read_text() == edited and (folder / "cat.png").exists()
