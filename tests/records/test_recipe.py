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
