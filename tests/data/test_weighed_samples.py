import pytest

from mmagri.data.weighed_samples import read_weighed_samples
from mmagri.errors import InputError


def read(tmp_path, content):
    (tmp_path / "bags.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return [
        (one.area_rate, one.mass_rate)
        for one in read_weighed_samples(tmp_path / "bags.csv", prefer_photos=False)
    ]


@pytest.mark.parametrize(
    "content",
    [
        "area_percent,mass_percent\n2.5,1.25\n",
        "area_percent,mass_percent\n\uff12\uff0e\uff15,1.25\n",
        "\ufeffArea (%);Mass rate [%]\r\n2,5;1,25\r\n;\r\n",
        "sep=;\nHarvest, field 3\n\nbag;area_fraction;mass_fraction\n1;0,025;1,25E-02\nTotal;1;1\n",
        'note,area,mass\n"wet, late", "2,5 %",1.25%\n',
        "bag,area_percent,mass_percent\n#1,2.5,1.25\n",
        "area_percent,impurity_g,total_g\n2.500,1.250,100.000\n",
        'area_percent,impurity_g,total_g\n2.5,12.5 g,"1,000.0"\n',
        "area_percent;impurity_g;total_g\n2,5;12,5;1.000,0\n",
        "area_percent;impurity_g;total_g\n2,5;25;2\xa0000 g\n",
        "area_fraction\tmass_percent\r2.5%\t1.25\r",
        "area_percent,Impurity (g),Total (g)\n2.5,1.250,100\n",
        "area_percent;impurity_g;total_g\n2,5;1,250;100\n",
        'area_percent,impurity_g,total_g\n2.5,25,"2,000"\n',
        "备注,area_percent,mass_percent\n湿,2.5,1.25\n",
    ],
)
def test_every_spelling_gives_the_same_sample(tmp_path, content):
    assert read(tmp_path, content) == [pytest.approx((0.025, 0.0125))]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("area_rate,mass_rate\n0.5,0.2\n", "line 2: '0.2' under 'mass_rate' may be percent or a fraction"),
        ("area_percent,mass_fraction\n2.5,1.25\n", "not from 0 to 1"),
        ("area_percent,mass_percent\n2,5,1,25\n", "more cells than the header"),
        ("area_percent,mass_percent\n\n2.5,\n", "line 3: 'mass_percent' is empty"),
        ("area_percent,mass_percent\n2.5,-1\n", "not from 0 to 100"),
        ('area_percent,impurity_g,total_g\n2,1,"1,250"\n', "decimals or thousands"),
        ("area_percent;impurity_g;total_g\n2;1;1.250\n", "decimals or thousands"),
        ("area_percent;impurity_g;total_g\n2;1.250;25000\n", "'1.250' may have decimals"),
        ("area_percent,impurity_g,total_g\n2.5,100,1.25\n", "include impurity_g"),
        ("area_percent,mass_percent,mass_fraction\n", "clash"),
        ("photo,mass_percent\na.jpg,1\n", "--model"),
        ("2.5,1.25\n", "header row"),
        ("area_percent,mass_percent\n".encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)
