import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from statewise import StatewiseError
from statewise.records import prepare, read
from statewise.records.roles import candidates

# Each holds 1.5, a missing value and 3.25 for 13 to 15 January 2001, in the manner of an agency.
LAYOUTS = {
    "usgs.rdb": (
        "flow",
        "ft3/s",
        "# USGS 01 A CREEK\n#    01   00060     00003     Discharge, cubic feet per second (Mean)\n#\n"
        "agency_cd\tsite_no\tdatetime\t01_00060_00003\t01_00060_00003_cd\n5s\t15s\t20d\t14n\t10s\n"
        "USGS\t0100\t2001-01-13\t1.5\tA\nUSGS\t0100\t2001-01-14\tIce\tP\nUSGS\t0100\t2001-01-15\t3.25\tA:e\n",
    ),
    "nrfa.csv": (
        "flow",
        "m3/s",
        "file,timestamp,2020-05-01T10:00:00\ndatabase,id,nrfa-public-18\nstation,id,39001\nstation,name,A at B\n"
        "station,gridReference,TQ177698\ndataType,id,gdf\ndataType,name,Gauged Daily Flow\ndataType,parameter,Flow\n"
        "dataType,units,m3/s\ndataType,period,day (P1D)\ndata,first,2001-01-13\ndata,last,2001-01-15\n"
        "2001-01-13,1.500\n2001-01-14,,M\n2001-01-15,3.250,E\n",
    ),
    "nrfa_rain.csv": (
        "rain",
        "mm",
        "station,id,39001\ndataType,name,Catchment Daily Rainfall\ndataType,units,mm\ndata,last,2001-01-15\n"
        "2001-01-13,1.500,1000\n2001-01-14,,1000\n2001-01-15,3.250,2000\n",
    ),
    "nrfa_described.csv": (
        "rain",
        "mm",
        'station,descriptionSummary,"A lake with a catchment area of 12 km2 damps the flow"\n'
        "dataType,parameter,Rainfall\ndataType,units,mm\ndata,last,2001-01-15\n"
        "2001-01-13,1.5,1000\n2001-01-14,,1000\n2001-01-15,3.25,2000\n",
    ),
    "wateroffice_recent.csv": (
        "flow",
        "m3/s",
        "Date (MST),Parameter ,Value (m³/s),Approval\n"
        "2001-01-13,47,1.5,Final\n2001-01-14,47,,\n2001-01-15,47,3.25,Final\n",
    ),
    "water_data_online.csv": (
        "flow",
        "m3/s",
        "#Parameter Type Name,Water Course Discharge\n#Unit Symbol,cumec\n#Timestamp,Value,Interpolation Type\n"
        "2001-01-13,1.5,603\n2001-01-14,,603\n2001-01-15,3.25,603\n",
    ),
    "knmi.txt": (
        "rain",
        "0.1 mm",
        "RH = Daily precipitation amount (in 0.1 mm)\n\n# STN,YYYYMMDD,   RH\n"
        "  260,20010113,  1.5\n  260,20010114,     \n  260,20010115, 3.25\n",
    ),
    "grdc.txt": (
        "flow",
        "m3/s",
        "# Title:                 GRDC STATION DATA FILE\n# Field delimiter:       ;\n"
        "# missing values are indicated by -999.000\n# Latitude (DD):       48.5\n# Catchment area (km²):      86.4\n"
        "# Data Set Content:      MEAN DAILY DISCHARGE (Q)\n# Unit of measure:                   m³/s\n"
        "#     Value   - original (provided) data\n# Data lines: 3\n# DATA\nYYYY-MM-DD;hh:mm; Value\n"
        "2001-01-13;--:--;      1.500\n2001-01-14;--:--;   -999.000\n2001-01-15;--:--;      3.250\n",
    ),
    "wateroffice.csv": (
        "flow",
        "m3/s",
        "Daily Discharge (m3/s) (PARAM = 1) and Daily Water Level (m) (PARAM = 2)\n ID,PARAM,Date,Value,SYM\n"
        "05BB001,1,2001/01/13,1.5,B\n05BB001,1,2001/01/14,,\n05BB001,1,2001/01/15,3.25,\n"
        "05BB001,2,2001/01/14,0.7,\n05BB001,2,2001/01/15,0.8,\n",
    ),
    "eccc.csv": (
        "rain",
        "mm",
        '"Latitude (y)","Station Name","Date/Time","Year","Month","Day","Total Precip (mm)","Total Precip Flag"\n'
        '"48.5","A, B","2001-01-13","2001","01","13","1.5",""\n"48.5","A, B","2001-01-14","2001","01","14","","M"\n'
        '"48.5","A, B","2001-01-15","2001","01","15","3.25",""\n',
    ),
    "arso.csv": (
        "flow",
        "m3/s",
        "Datum;vodostaj (cm);pretok (m3/s);temp. vode (°C)\n"
        "13.01.2001;80;1,5;4\n14.01.2001;81;;4\n15.01.2001;90;3,25;\n",
    ),
    "ehyd.csv": (
        "flow",
        "m3/s",
        "Messstelle:   ;Ort\norogr.Einzugsgebiet [km²]: ;86,40\nPegelnullpunkt:\n  gültig seit:  ;Höhe [m ü.A.]:\n"
        "   01.01.1952   ;140,48\n   22.01.2000   ;139,48\nExportzeitreihe: ;Abfluss,I,Mit,T,1\nEinheit:  ;m³/s\n"
        "Werteformat:  ;2 Nachkommast.\nWerte:\n13.01.2001 00:00:00 ;  1,50\n14.01.2001 00:00:00 ;Lücke\n"
        "15.01.2001 00:00:00 ;  3,25\n",
    ),
    "bom.csv": (
        "flow",
        "ML",
        '#,"Daily streamflow (ML/day) and quality code"\n#,"Catchment area:", 86.4,"km^2"\n#\n'
        "Date,Flow (ML),Bureau QCode\n2001-01-13,1.5,A\n2001-01-14,,G\n2001-01-15,3.25,A\n",
    ),
    "bom_rain.csv": (
        "rain",
        "mm",
        "Product code,Station number,Year,Month,Day,Rainfall amount (millimetres),Quality\n"
        "IDC9,066062,2001,01,13,1.5,Y\nIDC9,066062,2001,01,14,,\nIDC9,066062,2001,01,15,3.25,N\nTotal,,,,,4.75,\n",
    ),
    "toa5.dat": (
        "temp",
        "degF",
        '"TOA5","Hill","CR1000","1"\n"TIMESTAMP","RECORD","AirTF_Avg","BattV"\n"TS","RN","°F","Volts"\n"","","Avg","Smp"\n'
        '"2001-01-13 00:00:00",0,1.5,12\n"2001-01-14 00:00:00",1,"NAN",12\n"2001-01-15 00:00:00",2,3.25,12\n',
    ),
    "mopex.dly": (
        "flow",
        "mm/day",
        "2001 113    0.1    0.9    1.5000    4.1   -3.5\n2001 114    0.1    0.9  -99.0000    4.1   -3.5\n"
        "2001 115    0.1    0.9    3.2500    4.1   -3.5\n",
    ),
    "01_streamflow_qc.txt": (
        "flow",
        "ft3/s",
        "0100 2001 01 13   1.50 A:e\n0100 2001 01 14 -999.00 M\n0100 2001 01 15   3.25\n",
    ),
    "camels_forcing.txt": (
        "rain",
        "mm/day",
        "  48.5\n 133.00\n 86400000\nYear Mnth Day Hr dayl(s) prcp(mm/day)\n"
        "2001 01 13 12\t31185.97\t1.50\n2001 01 14 12\t31302.05\tNaN\n2001 01 15 12\t31370.88\t3.25\n",
    ),
    "aligned.txt": (
        "rain",
        "mm",
        "date        rain (mm)   level\n----------  ---------   -----\n2001-01-13       1.50     7.0\n"
        "2001-01-14                8.0\n2001-01-15       3.25     9.0\n",
    ),
    "commented.csv": (
        "flow",
        "l/s",
        "# flow in l/s, rain gauge at 120 m\n# date,flow\n"
        "20010113,1.5\n\n# moved\n20010114,NA\n20010115,3.25\nEnd of data\n",
    ),
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_agency_layouts(file, name, encoding):
    role, unit, text = LAYOUTS[name]
    table = read(file(text, name, encoding))
    [column] = candidates(table, role)
    assert list(table.index) == list(pd.date_range("2001-01-13", periods=3))
    np.testing.assert_array_equal(table[column], [1.5, np.nan, 3.25])
    assert table.attrs["units"][column] == unit
    assert table.attrs.get("area") == (86.4 if "86" in text else None)
    assert table.attrs.get("latitude") == (48.5 if "48.5" in text else None)


SPELLINGS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%Y%m%d", "%d/%m/%y"]


@st.composite
def styled_records(draw):
    choose = lambda *options: draw(st.sampled_from(options))  # noqa: E731
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    clock = choose("", " %H:%M", "T%H:%M:%S", " %I:%M:%S %p")
    start = pd.Timestamp("1950-01-01") + pd.Timedelta(days=int(rng.integers(25_000)))
    index = pd.date_range(start, periods=70, freq="7h" if clock else "D")
    values = rng.exponential(choose(0.01, 3, 5000), (70, 2)).round(choose(2, 4, 9))
    values[rng.random(values.shape) < 0.1] = np.nan
    separator = choose(",", ";", "\t", "|", " ")
    decimal, blank = choose(".", ","), choose("", "NA", "NaN", "-", "#N/A")
    spelling = choose(*SPELLINGS, *["parts"] * (not clock))
    if spelling == "parts":
        header, stamps = ["Year", "MONTH", "day"], [[str(t.year), str(t.month), str(t.day)] for t in index]
    else:
        header, stamps = [choose("date", "DATE", "Datum")], [[f"{t:{spelling}{clock}}"] for t in index]
    flag = choose("", "E")
    rows = [
        [*stamp, *(blank if np.isnan(v) else repr(float(v)).replace(".", decimal) for v in row), *flag[: n % 2]]
        for n, (stamp, row) in enumerate(zip(stamps, values, strict=True))
    ]
    rows = [[*header, "pluie", "débit"], *rows[:: choose(1, -1)]]
    always = choose(True, False)
    lines = [
        separator.join(
            f'"{cell}"' if always or separator in cell or (separator == " " and not cell) else cell for cell in row
        )
        for row in rows
    ]
    lines[30:30] = choose([], [""], [separator * 2], ["# gauge moved in 1999"], lines[:1])
    lines = [*choose([], ["Station 12, upper river", ""], ["# exported 2020-01-01"]), *lines]
    lines += choose([], [""], ["", "70 rows. Source: the agency"])
    text = choose("\n", "\r\n", "\r").join(lines)
    return text.encode(choose("utf-8", "utf-8-sig", "utf-16", "cp1252")), index, values


@settings(derandomize=True, max_examples=150, deadline=None)
@given(styled_records())
def test_a_record_in_any_style_reads_back_the_same(tmp_path_factory, record):
    content, index, values = record
    path = tmp_path_factory.getbasetemp() / "styled.txt"
    path.write_bytes(content)
    table = read(path)
    assert list(table.index) == list(index)
    np.testing.assert_array_equal(table[["pluie", "débit"]], values)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(st.sampled_from([*'\n\n\n,,; \t"#-.:01', "2001-01-02", "3/4/05", "date", "flow", "12.5", "year", "month"]))
)
def test_any_text_gives_a_table_or_our_own_error(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "scrambled.txt"
    path.write_text("".join(pieces))
    try:
        assert len(prepare(read(path)))
    except StatewiseError as error:
        assert "scrambled.txt" in str(error)


@pytest.mark.parametrize("kind", ["xlsx", "parquet", "nc", "classic.nc"])
def test_binary_formats_and_their_damage(river, tmp_path, kind):
    river, path = river.iloc[:40], tmp_path / f"river.{kind}"
    if kind == "xlsx":
        with pd.ExcelWriter(path) as book:
            pd.DataFrame({"Notes": ["Gauged since 1999"]}).to_excel(book, sheet_name="About", index=False)
            river.to_excel(book, sheet_name="Data", startrow=2, startcol=1)
    elif kind == "parquet":
        river.reset_index().to_parquet(path)
    else:
        dataset = xr.Dataset(river).expand_dims(station=[7])
        dataset["flow"].attrs["units"] = "m3 s-1"
        dataset.to_netcdf(path, engine="scipy" if "classic" in kind else "h5netcdf")
    table = read(path)
    assert list(table.index) == list(river.index)
    np.testing.assert_array_equal(table[list(river)], river)
    assert table.attrs["units"] == ({"flow": "m3/s"} if "nc" in kind else {})
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(StatewiseError, match="damaged"):
        read(path)


def test_several_sheets_are_not_guessed(river, tmp_path):
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        river.iloc[:20].to_excel(book, sheet_name="Upper")
        river.iloc[:30].to_excel(book, sheet_name="Lower")
    with pytest.raises(StatewiseError, match=r"Upper, Lower.*--sheet"):
        read(tmp_path / "two.xlsx")
    assert len(read(tmp_path / "two.xlsx", sheet="Lower")) == 30


def test_day_and_month_that_cannot_be_told_apart(file):
    path = file("date,flow\n01/02/2020,1\n02/02/2020,2\n03/02/2020,3\n")
    with pytest.raises(StatewiseError, match=r"line 2.*01/02/2020.*--dayfirst"):
        read(path)
    assert read(path, dayfirst=True).index[-1] == pd.Timestamp("2020-02-03")
    assert read(path, dayfirst=False).index[-1] == pd.Timestamp("2020-03-02")


def test_an_unbroken_record_settles_day_and_month(file):
    stamps = pd.date_range("2019-11-05 14:00", periods=30, freq="2h")
    rows = "".join(f"{n},{stamp:%m/%d/%y %I:%M:%S %p},5.5\n" for n, stamp in enumerate(stamps))
    table = read(file(f'"Plot Title: 1"\n"#","Date Time, GMT+01:00","Temp, °C"\n{rows}'))
    assert list(table.index) == list(stamps.tz_localize("Etc/GMT-1"))


def test_a_zone_column_keeps_the_clock_across_a_change(file):
    stamps = pd.date_range("2016-11-06", periods=5, freq="h", tz="America/Chicago")
    table = read(file("datetime\ttz_cd\tq\n" + "".join(f"{stamp:%Y-%m-%d %H:%M\t%Z}\t1\n" for stamp in stamps)))
    assert list(table.index) == list(stamps)
    assert list(table.index.hour) == [0, 1, 1, 2, 3]


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ('"date" "P"\n2011010122 0\n2011010123 0\n', "2011-01-01 23:00"),
        ("date time P\n2011-01-01 23:00 0\n2011-01-01 24:00 1\n", "2011-01-02"),
        ("Date,Time,P\n13/01/2011,9:00,0\n13/01/2011,10:00,0\n", "2011-01-13 10:00"),
        ("year,doy,hhmm,P\n2011,32,2330,0\n2011,32,2345,0\n", "2011-02-01 23:45"),
        ("3.0e+001 7.0e+000 1.952e+003 2.5\n3.1e+001 7.0e+000 1.952e+003 2.5\n", "1952-07-31"),
        ("2011 1 1 0 0.5\n2011 1 1 1 0.5\n2011 1 1 2 0.5\n", "2011-01-01 02:00"),
        ("month,P\n2011-01,50\n2011-02,60\n", "2011-02-01"),
        ("date,P\n40544,1\n40545,2\n", "2011-01-02"),
        ("Datum;P\n28. Februar 2011;1\n1. März 2011;2\n", "2011-03-01"),
    ],
)
def test_other_ways_to_give_the_time(file, text, last):
    table = read(file(text))
    assert table.index[-1] == pd.Timestamp(last)
    assert table.shape[1] == 1


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1 234,5", "−2"], [1234.5, -2]),
        (["1,234", "0,123"], [1.234, 0.123]),
    ],
)
def test_grouped_digits(file, cells, expected):
    assert list(read(file("u\ty\n" + "".join(f"1\t{cell}\n" for cell in cells)))["y"]) == expected


def test_a_file_with_no_dates_keeps_its_order_and_its_text(file):
    table = read(file("year,y,set\n1822,#DIV/0!,train\n1821,2,test\n1823,3,test\n"), missing="#DIV/0!")
    assert table.index.equals(pd.RangeIndex(3))
    assert list(table["set"]) == ["train", "test", "test"]
    np.testing.assert_array_equal(table[["year", "y"]], [[1822, np.nan], [1821, 2], [1823, 3]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no table"),
        ("date,flow\n", "no table"),
        ("date,flow\n2001-02-28,1\n2001-02-30,1\n2001-03-01,1\n", "line 3.*2001-02-30"),
        ("date,flow\n2001-O2-27,1\n2001-02-28,1\n2001-03-01,1\n", "line 2.*2001-O2-27"),
        ("date,flow\n2001-02-27,1\n,1\n2001-03-01,1\n", "line 3.*blank"),
        ("date,flow\n2001-02-27,1,5\n2001-02-28,2,5\n", "more numbers than the header"),
        ("date\tflow\n2001-02-27\t1,500\n2001-02-28\t2,500\n", "line 2.*--decimal"),
        ("u y z\n1 2 3\n1 3\n1 2 3\n1 2 3\n", "line 3.*which is missing"),
        ('u,y,note\n1,2,"open\n1,2,a\n1,2,b\n', "line 2.*quote"),
    ],
)
def test_what_cannot_be_read_is_named(file, text, message):
    with pytest.raises(StatewiseError, match=message):
        read(file(text))


def test_an_absent_file(tmp_path):
    with pytest.raises(StatewiseError, match=r"absent\.csv"):
        read(tmp_path / "absent.csv")


@pytest.mark.parametrize("across", ["month", "day"])
def test_a_yearbook_table_is_unfolded(river, file, across):
    flow, days = river["flow"], river.index
    down = {"month": days.day.rename("DD"), "day": days.month.rename("MONTH")}[across]
    grid = flow.set_axis([days.year.rename("YEAR"), down, getattr(days, across)]).unstack()
    names = [f"{pd.Timestamp(2001, n, 1):%b}" if across == "month" else f"FLOW{n}" for n in grid]
    cells = pd.concat([part for n in grid for part in (grid[n], grid[n].notna().map({True: "B"}))], axis=1)
    text = cells.set_axis([name for value in names for name in (value, "SYM")], axis=1).to_csv()
    table = read(file(f"Daily discharge (m3/s)\n{text}"))
    [column] = candidates(table, "flow")
    known = table[column].dropna()
    assert known.index.equals(days)
    np.testing.assert_array_equal(known, flow)
    assert set(table.loc[days, "flag"]) == {"B"}
