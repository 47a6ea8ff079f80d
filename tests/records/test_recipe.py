import json

import numpy as np
import pytest

from statewise import StatewiseError
from statewise.records import Recipe, prepare, write_prepared

pytestmark = pytest.mark.filterwarnings("ignore::statewise.StatewiseWarning")


@pytest.fixture
def originals(river, file):
    """Weather in inches and °F, and a gauge whose file does not say that it is in m³/s."""
    fahrenheit = river["temp"] * 1.8 + 32
    weather = (river["rain"] / 25.4).to_frame("Precip (in)").assign(tmax=fahrenheit + 5, tmin=fahrenheit - 5)
    return file(weather.to_csv(), "weather.csv"), file((river[["flow"]] * 2).to_csv(), "gauge.csv")


@pytest.fixture
def prepared(originals):
    return prepare(*originals, flow="[m3/s]", temp="[degF]", area=172.8, latitude=45)


@pytest.fixture
def recipe(prepared):
    return Recipe.from_dict(json.loads(json.dumps(prepared.attrs["recipe"])))


def test_results_return_to_the_original_unit(river, prepared, recipe):
    np.testing.assert_allclose(prepared[["rain", "flow", "temp"]], river[["rain", "flow", "temp"]], atol=1e-12)
    assert (recipe.flow_unit, recipe.flow_factor) == ("m3/s", pytest.approx(2))
    assert (Recipe.from_dict(prepare(river).attrs["recipe"]).flow_unit, Recipe().flow_factor) == ("mm/day", 1)


def test_the_original_files_are_accepted_with_or_without_flow(originals, prepared, recipe):
    assert recipe.apply(*originals[::-1]).equals(prepared)
    assert recipe.apply(originals[0]).equals(prepared.drop(columns="flow"))
    assert recipe.apply(*originals, observed=False).equals(prepared.drop(columns="flow"))
    with pytest.raises(StatewiseError, match="no column holds rain"):
        recipe.apply(originals[1])


def test_a_prepared_table_is_not_converted_twice(prepared, recipe, tmp_path):
    write_prepared(prepared, tmp_path / "clean.csv")
    for again in (recipe.apply(tmp_path / "clean.csv"), recipe.apply(prepared), prepare(tmp_path / "clean.csv")):
        assert again.equals(prepared)


@pytest.mark.parametrize("options", [{}, {"output": "flow", "inputs": ["rain"]}])
def test_preparing_again_remembers_the_originals(prepared, options):
    again = prepare(prepared, **options)
    assert again.equals(prepared)
    assert again.attrs["recipe"] == prepared.attrs["recipe"]


def test_a_longer_step_keeps_the_unit(prepared):
    assert Recipe.from_dict(prepare(prepared, step="7D").attrs["recipe"]).flow_factor == pytest.approx(2 / 7)


def test_a_unit_that_a_new_file_states_wins(river, recipe):
    new = river.assign(flow=river["flow"] * 2000).rename(columns={"flow": "flow (l/s)", "rain": "Precip (mm)"})
    applied = recipe.apply(new.rename(columns={"temp": "temp (C)"}))
    np.testing.assert_allclose(applied[list(river)], river)


def test_a_new_column_that_could_be_in_either_unit_is_refused(river, recipe):
    with pytest.raises(StatewiseError, match=r"rain \(no unit\).*\(in\)"):
        recipe.apply(river)


def test_a_position_is_remembered_by_its_heading(file):
    recipe = Recipe.from_dict(prepare(file("date,a,b\n2001-01-01,1,2\n2001-01-02,1,2\n"), rain=3).attrs["recipe"])
    assert list(recipe.apply(file("date,b,a\n2001-01-01,2,1\n"))["rain"]) == [2]


def test_another_step_is_refused(river):
    with pytest.raises(StatewiseError, match=r"7 days.*1 day"):
        Recipe.from_dict(prepare(river).attrs["recipe"]).apply(river.iloc[::7])


def test_separate_records_survive_being_written(river, tmp_path):
    records = prepare(river.iloc[:30], river.iloc[100:120])
    write_prepared(records, tmp_path / "both.csv")
    again = Recipe.from_dict(records[0].attrs["recipe"]).apply(tmp_path / "both.csv")
    assert [new.equals(old) for new, old in zip(again, records, strict=True)] == [True, True]


@pytest.fixture
def alike(river, file):
    """A file for each role, all with the same heading."""
    return [file(river[role].rename("Value").to_csv(), f"{role}.csv") for role in ("rain", "pet", "flow")]


def test_files_with_the_same_heading_keep_their_roles(river, alike, file):
    first = prepare(*alike, rain="rain.csv:Value", pet="pet.csv:2", flow=f"{alike[2]}:Value")
    np.testing.assert_allclose(first, river[["rain", "pet", "flow"]])
    recipe = Recipe.from_dict(json.loads(json.dumps(first.attrs["recipe"])))
    assert recipe.apply(*alike[::-1]).equals(first)
    assert recipe.apply(*alike[:2]).equals(first[["rain", "pet"]])
    assert recipe.apply(*alike, observed=False).equals(first[["rain", "pet"]])
    np.testing.assert_allclose(recipe.apply(file(river[["rain", "pet"]].to_csv())), first[["rain", "pet"]])
    with pytest.raises(StatewiseError, match="no column holds rain"):
        recipe.apply(alike[2])
    with pytest.raises(StatewiseError, match="nothing says what Value holds"):
        recipe.apply(file(alike[0].read_text(), "new.csv"), alike[1])


def test_files_with_the_same_name_are_told_apart_by_their_folders(river, file, tmp_path):
    paths = []
    for role in ("rain", "flow"):
        (tmp_path / role).mkdir()
        paths.append(file(river[role].to_csv(header=False), f"{role}/410730.csv"))
    first = prepare(*paths, rain="rain/410730.csv:2", flow="flow/410730.csv:2")
    recipe = Recipe.from_dict(first.attrs["recipe"])
    np.testing.assert_allclose(recipe.apply(*paths), river[["rain", "flow"]])
    assert recipe.apply(paths[0]).equals(first[["rain"]])


def test_the_rain_that_was_not_chosen_stays_out(river, file):
    files = file(river[["rain"]].to_csv(), "radar.csv"), file((river[["rain", "flow"]] / 2).to_csv(), "gauge.csv")
    first = prepare(*files, rain="radar.csv:rain")
    recipe = Recipe.from_dict(first.attrs["recipe"])
    assert recipe.apply(*files).equals(first)
    assert recipe.apply(*files, observed=False).equals(first.drop(columns="flow"))


def test_a_position_is_not_carried_to_a_file_with_headings(river, file):
    first = prepare(file(river[["rain", "pet", "flow"]].to_csv(header=False)), rain=2, pet=3, flow=4)
    later = file(river[["pet", "rain"]].set_axis(["ETpot", "Precipitation"], axis=1).to_csv(), "later.csv")
    assert Recipe.from_dict(first.attrs["recipe"]).apply(later).equals(first[["rain", "pet"]])
