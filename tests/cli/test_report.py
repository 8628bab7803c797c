"""`report`. Its page is also well-formed XML, so a strict parser shows any markup that leaks."""

import itertools
import os
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from envelopes import SIZE, flow_result, latency_point, point, store
from harness import run

TAGS = {
    *("html", "head", "meta", "title", "style", "body", "h1", "h2", "h3", "p", "ul", "li", "b"),
    *("a", "span", "div", "dl", "dt", "dd", "code", "table", "thead", "tbody", "tr", "th", "td"),
    *("figure", "figcaption", "svg", "g", "path", "text"),
}


def report(*files):
    page = ElementTree.fromstring(run("report", *files, "--output", "-").succeeded().stdout)
    assert {element.tag for element in page.iter()} <= TAGS
    for element in page.iter():
        assert element.get("href", "#").startswith("#")
        assert not re.search("nan|inf", "".join(element.get(key, "") for key in "dxy"))
    assert not re.search(r"url\(|@import", page.findtext("head/style"))
    return page


def texts(element, path):
    return ["".join(found.itertext()) for found in element.findall(path)]


def figures(page):
    return {figure.findtext("figcaption"): figure for figure in page.iter("figure")}


def numbers(path):
    return [float(number) for number in re.findall(r"-?[\d.]+", path.get("d"))]


def reading(figure, direction, first, last):
    """Returns what reads a coordinate off a linear axis, by the grid lines of two labels."""
    at = {}
    for rule, label in itertools.pairwise(figure.find("svg")):
        if rule.get("class") == "grid" and label.get("class") == ("middle", "end")[direction]:
            at[label.text] = numbers(rule)[direction]
    start, end = at[str(first)], at[str(last)]
    return lambda place: first + (last - first) * (place - start) / (end - start)


def test_a_sweep():
    def results(gain):
        for cores, step in itertools.product((1, 2, 3), (1, 2, 3, 4)):
            rate = gain * cores * step
            yield point([rate - 0.5, rate + 0.5], {"core-count": cores, SIZE: 16**step})

    axes = ["core-count", SIZE]
    page = report(*(store(f"{gain}.json", *results(gain), sweep=axes) for gain in (2, 1)))
    by_size = figures(page)[f"Throughput by {SIZE}"]
    assert texts(by_size, "ul/li") == [f"{f}: sha, core-count={n}" for f in "AB" for n in (1, 2, 3)]
    assert {"16 B", "64 KiB", f"{SIZE}, log scale", "throughput (Gb/s)"} <= {
        *texts(by_size, ".//text")
    }
    marks = [key.get("d") for key in by_size.findall("ul/li/svg/path[@class='solid']")]
    assert len(set(marks)) == 6

    gbps = reading(by_size, 1, 0, 20)
    line = by_size.find("svg/g[@class='s1']")
    course = numbers(line.find("path[@class='line']"))
    assert list(map(gbps, course[1::2])) == pytest.approx([4, 8, 12, 16], abs=0.02)
    steps = [after - before for before, after in itertools.pairwise(course[::2])]
    assert steps == pytest.approx([steps[0]] * 3, abs=0.2)
    spread = line.find("path[@class='spread']").get("d")
    ends = re.match(r"M\S+ ([\d.]+).*V([\d.]+)", spread).groups()
    assert [gbps(float(end)) for end in ends] == pytest.approx([3.5, 4.5], abs=0.02)

    assert "core-count" in texts(figures(page)["Throughput by core-count"], ".//text")
    assert len(page.findall(".//tbody/tr")) == 24


def test_what_produced_a_figure_is_beside_it():
    page = report(store("a.json", point(), command=["headrace", "it's"], warnings=["noisy"]))
    assert dict(zip(texts(page, ".//dt"), texts(page, ".//dd"), strict=True)) == {
        "tool": "headrace bench 0.1.0",
        "command": r"headrace 'it'\''s'",
        "device": "name=cpu",
        "environment": "cpu=Model 1, kernel=Linux 6.1",
        "parameters": f"core-count=1, {SIZE}=1 KiB",
        "warning": "noisy",
    }
    assert texts(page, ".//td") == ["verified", "sha", "10 Gb/s", "1.221 Mops/s", "± 1.0%", "3"]


def test_transports_by_workload():
    rates = {("udp", "none"): 20, ("udp", "fft"): 15, ("tcp", "none"): 30, ("tcp", "fft"): 25}
    results = [
        point([rate], {"transport": transport, "workload": workload}, drops=7)
        for (transport, workload), rate in rates.items()
    ]
    page = report(store("table.json", *results, sweep=["transport", "workload"]))
    (figure,) = figures(page).values()
    assert texts(figure, ".//text[@class='group']") == ["udp", "tcp"]
    gbps = reading(figure, 0, 0, 30)
    lengths = [gbps(numbers(bar)[2]) for bar in figure.findall(".//path[@class='solid']")]
    assert lengths == pytest.approx(list(rates.values()), abs=0.02)
    assert "15 Gb/s (7 lost)" in texts(figure, ".//text")
    assert (texts(page, ".//th")[-1], texts(page, ".//td")[-1]) == ("packets lost", "7")


def test_latency():
    result = latency_point([1100, 1100])
    page = report(store("a.json", result))
    row = dict(zip(texts(page, ".//th"), texts(page, ".//td"), strict=True))
    assert (row["min"], row["p99"], row["clock's cost"]) == ("550 ns", "4.4 µs", "20 ns")
    assert "p99.99: 6.6 µs" in texts(figures(page)["Percentiles, precision-latency"], ".//title")

    histogram = figures(page)["sha, precision-latency"]
    decades = reading(histogram, 1, 1, 100)
    tops = numbers(histogram.find(".//path[@class='solid']"))[1::5]
    assert [100 ** ((decades(top) - 1) / 99) for top in tops] == pytest.approx([99, 1], rel=0.005)


def test_unverified_points_stand_out():
    checks = {64: True, 128: None, 256: False}
    results = [point(parameters={SIZE: size}, verified=check) for size, check in checks.items()]
    page = report(store("a.json", *results, sweep=[SIZE], error="no luck"))
    assert texts(page, ".//tbody/tr/td[1]") == ["verified", "unchecked", "WRONG"]
    styles = [path.get("class") for path in page.findall(".//figure/svg/g/path")]
    assert [styles.count(style) for style in ("solid", "hollow", "cross")] == [1, 2, 1]
    assert texts(page, "body/p[@class='alert wrong']") == [
        "A: the run failed: no luck",
        "A: the output was WRONG at 1 of 3 points.",
    ]


def test_text_stays_text():
    text = "</style></svg><script>x</script>\"'&amp;{}]]><!--\0\x1b\x85\u202e\uffff é😀"
    shown = "</style></svg><script>x</script>\"'&amp;{}]]><!--" + r"\x00\x1b\x85\u202e\uffff é😀"
    keys = {"version": text, "command": [text], "warnings": [text], "error": text}
    keys |= {"device": {text: text}, "environment": {text: text}}
    results = [
        latency_point([5, 6], steps=[text], mode=text)
        | {"parameters": {text: value, "transport": text, "workload": "é" * 20 + text}}
        for value in (1, 2)
    ]
    name = b"<i>\"'\x1b\xe9\xc0\xaf\xed\xa0\x80\xf4\x90\x80\x80.json"
    os.rename(store("a.json", *results, sweep=[text], **keys), name)
    flow = flow_result([1, 2], path=text, operation=text, self_test=text)
    page = report(name, store("b.json", flow, tool="headrace flow-perf"))
    assert page.findtext(".//a") == "<i>\"'\\x1b" + "\ufffd" * 10 + ".json"
    for path in (".//th", ".//td", ".//dd", ".//figcaption", ".//li", ".//p", ".//path/title"):
        assert any(shown in found for found in texts(page, path)), path


@pytest.mark.parametrize("values", [(0, 0, 0), (1e-12, 1, 1e12), (5, 5, 5), (0, 1e-12, 1e12)])
def test_extreme_figures_still_draw(values):
    results = []
    for place, value in zip((-1e20, 0, 1e-20), values, strict=True):
        results += [point([value], {"x": place}), latency_point([value])]
        results[-1]["parameters"]["x"] = value
    assert figures(report(store("a.json", *results, sweep=["x"]), store("b.json", *results)))


def test_a_large_sweep_says_what_it_leaves_out():
    results = [point([1], {"x": x, "y": str(y)}) for x in (1, 2) for y in range(400)]
    page = report(store("a.json", *results, sweep=["x", "y"]))
    assert len(figures(page)) == 48
    assert "2 more charts are left out; the tables are whole." in texts(page, ".//p")
    assert len(page.findall(".//tbody/tr")) == 800


def test_a_run_without_results():
    assert "A: the run failed: no luck" in texts(report(store("a.json", error="no luck")), ".//p")


def test_the_output():
    done = run("report", store("a.json", point()), "--json", "-").succeeded()
    assert (done.result["file"], done.result["points"]) == ("a.json", 1)
    before = Path("report.html").read_bytes()
    assert before.startswith(b"<!DOCTYPE html>")
    run("report", "a.json", store("bad.json", {})).failed(2, "'bad.json'", "results[0].steps")
    run("report", *["a.json"] * 27).failed(2, "at most 26")
    assert Path("report.html").read_bytes() == before
    run("report", "a.json", "--output", "a.json").failed(2, "overwrite")
    run("report", "a.json", "--output", "/dev/full").failed(1, "--output")
